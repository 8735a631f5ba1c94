"""Which nodes join a region that reads and writes 8-bit codes.

An island is a connected set of float nodes that reads only DequantizeLinear and constants, and that
only QuantizeLinear reads. So taking it never parts a convolution from the conversions around it,
with which onnxruntime fuses it. onnxruntime's own QLinearMul and its kin are islands of one node.
"""

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import is_single
from poolsmith.rewrite.patterns.layouts import in_quantized_layout
from poolsmith.rewrite.regions.borders import components
from poolsmith.rewrite.regions.codes import CODES, DEQUANTIZE, QUANTIZE, dequantizer, is_constant
from poolsmith.rewrite.regions.compiler import can_lower
from poolsmith.rewrite.regions.elementwise import ELEMENTWISE
from poolsmith.rewrite.regions.reductions import REDUCTIONS

_WORK = {*ELEMENTWISE, *REDUCTIONS}
_QLINEAR = CODES.keys() - {QUANTIZE, DEQUANTIZE}
_ROUND_THEIR_OWN_WAY = {*REDUCTIONS, "com.microsoft.QLinearAdd", "com.microsoft.QLinearMul"}


def islands(analysis: GraphAnalysis) -> Iterator[list[ir.Node]]:
    """Each with its QuantizeLinear nodes."""
    found = [[node] for node in analysis.nodes_of(_QLINEAR)]
    if analysis.nodes_of([QUANTIZE]):
        work = [node for node in analysis.nodes if op_of(node) in _WORK]
        found += filter(None, (_enclosed(analysis, nodes) for nodes in components(work)))
    for nodes in found:
        is_ours = analysis.claimed.isdisjoint(nodes) and all(can_lower(analysis, n) for n in nodes)
        if is_ours and (suits_any_layout(analysis, nodes) or not is_channels_last(analysis, nodes)):
            yield nodes


def may_be_a_code_off(island: Sequence[ir.Node]) -> bool:
    """Its codes then end a region, where further steps could widen the difference."""
    return not _ROUND_THEIR_OWN_WAY.isdisjoint(map(op_of, island))


def is_channels_last(analysis: GraphAnalysis, nodes: Sequence[ir.Node]) -> bool:
    return not analysis.once(in_quantized_layout).isdisjoint(_read_by(nodes))


def suits_any_layout(analysis: GraphAnalysis, nodes: Sequence[ir.Node]) -> bool:
    """Whether the same nodes serve if every image among their inputs is transposed."""
    return REDUCTIONS.keys().isdisjoint(map(op_of, nodes)) and all(
        analysis.rank(x) == 4 or is_single(analysis, x, max_rank=3) for x in _read_by(nodes)
    )


def _read_by(nodes: Sequence[ir.Node]) -> list[ir.Value]:
    return [value for node in nodes for value in operands(node)]


def _enclosed(analysis: GraphAnalysis, work: list[ir.Node]) -> list[ir.Node] | None:
    made = dict.fromkeys(value for node in work for value in node.outputs)
    readers = {reader for value in made for reader in value.consumers()}.difference(work)
    variables = [x for x in _read_by(work) if x not in made and not is_constant(analysis, x)]
    sources = [node for node in map(dequantizer, variables) if node and can_lower(analysis, node)]
    if not 0 < len(sources) == len(variables) or any(y.is_graph_output() for y in made):
        return None
    if any(op_of(node) != QUANTIZE for node in readers):
        return None
    nodes = sorted([*work, *readers], key=analysis.keys.__getitem__)
    return nodes if len({node.graph for node in (*sources, *nodes)}) == 1 else None
