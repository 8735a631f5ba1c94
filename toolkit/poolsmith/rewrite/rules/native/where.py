"""The Where nodes of non-maximum suppression, whose masks come from comparing with a MaxPool.

Where(mask, zeros_like(x), x) -> y        NativeWhere(mask, 0, x) -> y

onnxruntime's Where makes three passes over the data, which in such a graph rivals the pools.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import op_of, operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import is_single, same_shape
from poolsmith.rewrite.patches import Operand, native, real
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule

_COMPARISONS = {"Cast", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_LOGIC = {"And", "Not", "Or", "Xor"}


def _locate(analysis: GraphAnalysis) -> list[ir.Node]:
    if not (choices := analysis.nodes_of(["Where"])):
        return []
    from_pools: set[ir.Value | None] = {node.outputs[0] for node in analysis.nodes_of(["MaxPool"])}
    for node in analysis.nodes:
        if op_of(node) in _COMPARISONS | _LOGIC | {"Neg"} and not from_pools.isdisjoint(
            node.inputs
        ):
            from_pools.add(node.outputs[0])
    return [node for node in choices if node.inputs[0] in from_pools]


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    mask, *branches = operands(anchor.node)
    require(anchor.y.dtype == ir.DataType.FLOAT, Reason.TYPE)
    choices = [_branch(anchor.analysis, branch, mask) for branch in branches]
    yield Proposal({anchor.y: native("Where", mask, *choices)})


def _branch(analysis: GraphAnalysis, value: ir.Value, mask: ir.Value) -> Operand:
    """The single element that it repeats, if it does; that is less to read."""
    rank = analysis.rank(mask) or 0
    if is_single(analysis, value, max_rank=rank):
        return value
    require(same_shape(analysis.shape(value), analysis.shape(mask)), Reason.BROADCAST)
    if fill := producer(value, "ConstantOfShape"):
        return real(attributes_of(fill).get("value", real(0)).item())
    expand = producer(value, "Expand")
    repeated = operands(expand)[0] if expand else value
    if is_single(analysis, repeated, max_rank=rank):
        return repeated
    array = analysis.constant(value)
    is_uniform = array is not None and array.size and (array == array.flat[0]).all()
    return real(array.flat[0]) if array is not None and is_uniform else value


RULE = Rule("where", _locate, _propose)
