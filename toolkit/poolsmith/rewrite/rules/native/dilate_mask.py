"""A mask is grown as bytes, not as floats.

mask -> Cast -> MaxPool -> Greater(0) -> y        mask -> DilateMask -> y

Any test that is true of 1 and false of 0 will do for Greater, and so will a Cast to bool.
"""

import operator
from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.traversal import operands, other_operand, producer
from poolsmith.rewrite.analysis.proofs import scalar
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every

_COMPARISONS = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    cast = producer(anchor.x, "Cast")
    if cast is None or (mask := operands(cast)[0]).dtype != ir.DataType.BOOL:
        return
    users = anchor.analysis.users(anchor.y, "Cast", *_COMPARISONS)
    tests = [node for node in users if node.outputs[0].dtype == ir.DataType.BOOL]
    if not tests:
        return
    require(all(_is_threshold(anchor, node) for node in tests), Reason.NOT_A_THRESHOLD)
    grown = native("DilateMask", mask, **native_attributes(anchor))
    yield Proposal({node.outputs[0]: grown for node in tests})


def _is_threshold(anchor: Anchor, test: ir.Node) -> bool:
    if test.op_type == "Cast":
        return True
    bound = scalar(anchor.analysis, other_operand(test, anchor.y), beside=anchor.y)
    if bound is None:
        return False
    compare, order = _COMPARISONS[test.op_type], 1 if test.inputs[0] is anchor.y else -1
    return [compare(*(cell, bound)[::order]) for cell in (0, 1)] == [False, True]


RULE = Rule("dilate_mask", every("MaxPool", after=["Cast"]), _propose)
