"""What a pattern has to prove of its operands: arity, rank, broadcasting, sizes and range.

Each answer holds in every run. Whatever is unknown gives False or None.
"""

import onnx_ir as ir

from poolsmith.graph.shapes.symbols import BROADCASTING
from poolsmith.graph.traversal import op_of, operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.specs import Dim, PoolSpec, Shape

# fmt: off
_KEEP_RANGE = frozenset({
    "Abs", "AveragePool", "Concat", "Expand", "Flatten", "Gather", "GlobalAveragePool",
    "GlobalMaxPool", "Identity", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMean",
    "ReduceMin", "Relu", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze", "Where",
})
# fmt: on
_BOUNDED = frozenset({"Constant", "Cos", "HardSigmoid", "Sigmoid", "Sin", "Softmax", "Tanh"})
_CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv", "com.microsoft.FusedConv")
_EIGHT_BITS = (ir.DataType.BOOL, ir.DataType.INT8, ir.DataType.UINT8)


def pair(node: ir.Node | None) -> tuple[ir.Value, ir.Value] | None:
    """The operands of a node that has exactly two. Max, Min and Sum take any number."""
    given = operands(node) if node is not None else []
    return (given[0], given[1]) if len(given) == 2 else None


def scalar(
    analysis: GraphAnalysis, value: ir.Value | None, *, beside: ir.Value | None = None
) -> float | None:
    """A constant of one element. Broadcasting it with `beside` must not add an axis."""
    array = analysis.constant(value)
    if array is None or array.size != 1 or array.dtype.kind not in "biuf":
        return None
    if beside is not None and array.ndim > (analysis.rank(beside) or 0):
        return None
    return float(array.item())


def is_single(analysis: GraphAnalysis, value: ir.Value, *, max_rank: int) -> bool:
    """Whether it has one element, constant or not."""
    shape = analysis.shape(value)
    return shape is not None and len(shape) <= max_rank and all(dim == 1 for dim in shape)


def same_shape(a: Shape | None, b: Shape | None) -> bool:
    """Whether they are equal whatever their symbols stand for."""
    return a is not None and a == b and None not in a


def kernel_fits(spec: PoolSpec) -> bool:
    """Whether the padded input is at least as long as the kernel along every axis."""
    return all(
        isinstance(window.pads, str)
        or (size if isinstance(size, int) else 1) + sum(window.pads) >= window.extent
        for window, size in zip(spec.windows, spec.spatial_shape, strict=True)
    )


def is_positive(analysis: GraphAnalysis, size: Dim) -> bool:
    return size > 0 if isinstance(size, int) else size in analysis.once(_positive_symbols)


def _positive_symbols(analysis: GraphAnalysis) -> set[Dim]:
    """A convolution fails rather than give an empty plane, and broadcasting makes none."""
    positive: set[Dim] = set()
    for node in analysis.nodes:
        if (op := op_of(node)) not in _CONVOLUTIONS and op not in BROADCASTING:
            continue
        sizes = analysis.shape(node.outputs[0]) or ()
        if op in _CONVOLUTIONS:
            positive.update(size for size in sizes[2:] if size is not None)
            continue
        shapes = [analysis.shape(value) or () for value in operands(node)]
        for axis in range(-len(sizes), 0):
            given = (shape[axis] for shape in shapes if -axis <= len(shape))
            if sizes[axis] is not None and all(
                size in positive or (isinstance(size, int) and size > 0) for size in given
            ):
                positive.add(sizes[axis])
    return positive


def fits_float16(analysis: GraphAnalysis, value: ir.Value) -> bool:
    """Whether a float16 value is within that type's range even if it is computed in float32."""
    return value not in analysis.once(_beyond_float16)


def _beyond_float16(analysis: GraphAnalysis) -> set[ir.Value]:
    beyond: set[ir.Value] = set()
    for node in analysis.nodes:
        halves = [value for value in node.outputs if value.dtype == ir.DataType.FLOAT16]
        if not halves or (op := op_of(node)) in _BOUNDED:
            continue
        inputs = operands(node)
        is_small_integer = op == "Cast" and inputs[0].dtype in _EIGHT_BITS
        if not is_small_integer and not (op in _KEEP_RANGE and beyond.isdisjoint(inputs)):
            beyond.update(halves)
    return beyond
