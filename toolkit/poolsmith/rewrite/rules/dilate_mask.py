"""A mask is grown as bytes, not as floats.

mask -> Cast -> MaxPool -> Greater(0) -> y        mask -> DilateMask -> y

Any test that is true of 1 and false of 0 will do for Greater, and so will a Cast to bool.
"""

import operator
from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.rewrite.matching import operands, other_operand, producer, scalar
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes
from poolsmith.rewrite.subjects import Subject

_COMPARISONS = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def _propose(subject: Subject) -> Iterator[Proposal]:
    cast = producer(subject.x, "Cast")
    if cast is None or (mask := operands(cast)[0]).dtype != ir.DataType.BOOL:
        return
    users = subject.facts.users(subject.y, "Cast", *_COMPARISONS)
    tests = [node for node in users if node.outputs[0].dtype == ir.DataType.BOOL]
    if not tests:
        return
    require(all(_is_threshold(subject, node) for node in tests), Reason.NOT_A_THRESHOLD)
    grown = native("DilateMask", mask, **native_attributes(subject))
    yield Proposal({node.outputs[0]: grown for node in tests})


def _is_threshold(subject: Subject, test: ir.Node) -> bool:
    if test.op_type == "Cast":
        return True
    bound = scalar(subject.facts, other_operand(test, subject.y), beside=subject.y)
    if bound is None:
        return False
    compare, order = _COMPARISONS[test.op_type], 1 if test.inputs[0] is subject.y else -1
    return [compare(*(cell, bound)[::order]) for cell in (0, 1)] == [False, True]


RULE = Rule("dilate_mask", every("MaxPool", after=["Cast"]), _propose)
