"""PoolFormer's token mixer, in one pass.

Sub(AveragePool(x), x) -> y        x -> AveragePoolMinusInput -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.matchers import keeps_shape
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    users = anchor.analysis.users(anchor.y, "Sub")
    differences = [node.outputs[0] for node in users if node.inputs[1] is anchor.x]
    if not differences or not isinstance(anchor.spec, PoolSpec):
        return
    require(keeps_shape(anchor.spec), Reason.CHANGES_SHAPE)
    mixer = native("AveragePoolMinusInput", anchor.x, **native_attributes(anchor))
    yield Proposal(dict.fromkeys(differences, mixer))


RULE = Rule("pool_minus_input", every("AveragePool"), _propose, yields=True)
