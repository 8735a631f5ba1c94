"""onnxruntime computes a run of float16 nodes in float32, and rounds only at the run's ends.

A node of ours reads and writes real float16 tensors, so it would overflow where the run does not.
"""

from collections.abc import Iterable

import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import fits_float16

# fmt: off
_MOVE_FLOAT16 = frozenset({
    "Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose",
    "Unsqueeze",
})
_ONLY_IN_FLOAT32 = frozenset({
    "Abs", "Add", "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Div", "Einsum",
    "Erf", "Exp", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "HardSigmoid",
    "InstanceNormalization", "LeakyRelu", "Log", "MatMul", "MaxPool", "Mul", "Neg", "Pad", "Pow",
    "ReduceMax", "ReduceMean", "ReduceSum", "Relu", "Resize", "Sigmoid", "Softmax", "Sqrt", "Sub",
    "Tanh", "Where",
})
# fmt: on


def could_overflow(analysis: GraphAnalysis, node: ir.Node) -> bool:
    """Whether rounding the node's inputs, or a result that another node reads, could give inf."""
    passed_on = (v for v in node.outputs if analysis.use_count(v) > v.is_graph_output())
    values = (*operands(node), *passed_on)
    return any(v.dtype == ir.DataType.FLOAT16 and not fits_float16(analysis, v) for v in values)


def cast_adds_rounding(analysis: GraphAnalysis, neighbours: Iterable[ir.Node]) -> bool:
    """Whether a Cast to or from float32 beside these nodes could make a value overflow.

    Beside a node that has no float16 kernel, onnxruntime merges the Cast with its own. A node that
    has one joins a float32 run only if no neighbour has one too, and a Cast does.
    """
    return any(
        op_of(node) not in _ONLY_IN_FLOAT32
        and not _rounds_anyway(node)
        and not all(fits_float16(analysis, v) for v in (*operands(node), *node.outputs))
        for node in neighbours
    )


def is_round_trip(cast: ir.Node) -> bool:
    """Whether onnxruntime rounds at this Cast to float16.

    It drops one that only leads into float16 nodes, and one that undoes the Cast before it.
    """
    before = producer(cast.inputs[0], "Cast")
    undoes = before is not None and operands(before)[0].dtype is ir.DataType.FLOAT16
    return not undoes and any("Cast" in reader.op_type for reader in cast.successors())


def _rounds_anyway(node: ir.Node) -> bool:
    if op_of(node) not in _MOVE_FLOAT16:
        return False
    source = operands(node)[0].producer()
    adjacent = (*node.successors(), *([source] if source else []))
    return any(value.is_graph_output() for value in node.outputs) or any(
        op_of(other) in _MOVE_FLOAT16 for other in adjacent
    )
