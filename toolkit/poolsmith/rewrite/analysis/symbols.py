"""Which symbolic sizes are equal.

ONNX's inference invents a new symbol for each output of a pool, even one that keeps its input's
size, and so loses track of every element-wise node after it.
"""

from contextlib import suppress

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import op_of
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.specs import Dim, Shape
from poolsmith.specs.onnx import POOLS, pool_spec

# fmt: off
BROADCASTING = frozenset({
    "Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min",
    "Mul", "Or", "Pow", "Sub", "Where", "Xor",
})
# fmt: on


def input_symbols(analysis: GraphAnalysis) -> set[str]:
    shapes = (analysis.shape(value) or () for value in analysis.model.graph.inputs)
    return {dim for shape in shapes for dim in shape if isinstance(dim, str)}


def find_aliases(analysis: GraphAnalysis) -> None:
    given = analysis.once(input_symbols)
    for node in analysis.nodes:
        op = op_of(node)
        if op not in POOLS and op not in BROADCASTING:
            continue
        inferred = analysis.shape(node.outputs[0]) or ()
        if all(isinstance(dim, int) or dim in given for dim in inferred):
            continue
        for symbol, same in zip(inferred, _kept_sizes(analysis, node), strict=False):
            if isinstance(symbol, str) and symbol not in given and same is not None:
                analysis.aliases[symbol] = same


def _kept_sizes(analysis: GraphAnalysis, node: ir.Node) -> Shape:
    """For each axis of the output, the size of an input that it must equal, or None."""
    shapes = [analysis.shape(value) for value in node.inputs if value is not None]
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return ()
    if node.op_type in BROADCASTING:
        rank = max(map(len, known))
        padded = [(1,) * (rank - len(shape)) + shape for shape in known]
        return tuple(_only(set(sizes) - {1}) for sizes in zip(*padded, strict=True))
    with suppress(PoolsmithError):  # Reported with the node's name when its site is read.
        spec = pool_spec(POOLS[node.op_type], attributes_of(node), known[0])
        if all(window.dilation == 1 for window in spec.windows):
            pairs = zip(spec.input_shape, spec.output_shape, strict=True)
            return tuple(_only(set(pair)) for pair in pairs)
    return ()


def _only(sizes: set[Dim]) -> Dim:
    return next(iter(sizes)) if len(sizes) == 1 else None
