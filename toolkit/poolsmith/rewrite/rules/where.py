"""The Where nodes of non-maximum suppression, whose masks come from comparing with a MaxPool.

Where(mask, zeros_like(x), x) -> y        ai.poolsmith.Where(mask, 0, x) -> y

onnxruntime's Where makes three passes over the data, which in such a graph rivals the pools.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.rewrite.facts import Facts, op_of
from poolsmith.rewrite.matching import is_single, operands, producer, same_shape
from poolsmith.rewrite.patches import Operand, native, real
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule
from poolsmith.rewrite.subjects import Subject

_COMPARISONS = {"Cast", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_LOGIC = {"And", "Not", "Or", "Xor"}


def _locate(facts: Facts) -> list[ir.Node]:
    if not (choices := facts.nodes_of(["Where"])):
        return []
    from_pools: set[ir.Value | None] = {node.outputs[0] for node in facts.nodes_of(["MaxPool"])}
    for node in facts.nodes:
        if op_of(node) in _COMPARISONS | _LOGIC | {"Neg"} and not from_pools.isdisjoint(
            node.inputs
        ):
            from_pools.add(node.outputs[0])
    return [node for node in choices if node.inputs[0] in from_pools]


def _propose(subject: Subject) -> Iterator[Proposal]:
    mask, *branches = operands(subject.node)
    require(subject.y.dtype == ir.DataType.FLOAT, Reason.TYPE)
    choices = [_branch(subject.facts, branch, mask) for branch in branches]
    yield Proposal({subject.y: native("Where", mask, *choices)})


def _branch(facts: Facts, value: ir.Value, mask: ir.Value) -> Operand:
    """The single element that it repeats, if it does; that is less to read."""
    rank = facts.rank(mask) or 0
    if is_single(facts, value, max_rank=rank):
        return value
    require(same_shape(facts.shape(value), facts.shape(mask)), Reason.BROADCAST)
    if fill := producer(value, "ConstantOfShape"):
        return real(attributes_of(fill).get("value", real(0)).item())
    expand = producer(value, "Expand")
    repeated = operands(expand)[0] if expand else value
    if is_single(facts, repeated, max_rank=rank):
        return repeated
    array = facts.constant(value)
    is_uniform = array is not None and array.size and (array == array.flat[0]).all()
    return real(array.flat[0]) if array is not None and is_uniform else value


RULE = Rule("where", _locate, _propose)
