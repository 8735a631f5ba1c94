"""PoolFormer's token mixer, in one pass.

Sub(AveragePool(x), x) -> y        x -> AveragePoolMinusInput -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.matching import keeps_shape
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes
from poolsmith.rewrite.subjects import Subject
from poolsmith.specs import PoolSpec


def _propose(subject: Subject) -> Iterator[Proposal]:
    users = subject.facts.users(subject.y, "Sub")
    differences = [node.outputs[0] for node in users if node.inputs[1] is subject.x]
    if not differences or not isinstance(subject.spec, PoolSpec):
        return
    require(keeps_shape(subject.spec), Reason.CHANGES_SHAPE)
    mixer = native("AveragePoolMinusInput", subject.x, **native_attributes(subject))
    yield Proposal(dict.fromkeys(differences, mixer))


RULE = Rule("pool_minus_input", every("AveragePool"), _propose)
