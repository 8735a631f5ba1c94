"""onnxruntime's quantised pools become ours.

x -> com.microsoft.QLinearAveragePool -> y        x -> ai.poolsmith.QLinearAveragePool -> y

Among quantised convolutions it is also offered channels last, between two Transposes that cancel
those which onnxruntime puts around its convolutions.
"""

from collections.abc import Iterator

from poolsmith.rewrite.codes import code_parameters
from poolsmith.rewrite.layouts import (
    from_channels_last,
    has_quantized_convolutions,
    to_channels_last,
    transposed,
)
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes
from poolsmith.rewrite.subjects import QLINEAR_POOLS, Subject


def _propose(subject: Subject) -> Iterator[Proposal]:
    facts, op, attributes = subject.facts, subject.node.op_type, native_attributes(subject)
    require(subject.dtype, Reason.UNKNOWN_TYPE)
    _, x_scale, x_zero, y_scale, y_zero = (*subject.node.inputs, None, None, None, None)[:5]
    codes = (
        *code_parameters(facts, x_scale, x_zero, subject.dtype),
        *code_parameters(facts, y_scale, y_zero, subject.dtype),
    )
    rank = facts.rank(subject.x)
    if rank and not attributes.get("channels_last") and facts.once(has_quantized_convolutions):
        x = transposed(subject.x, to_channels_last(rank))
        pool = native(op, x, *codes, **attributes | {"channels_last": 1})
        yield Proposal(from_channels_last(facts, subject.y, pool, rank), by_default=rank == 4)
    yield Proposal({subject.y: native(op, subject.x, *codes, **attributes)})


RULE = Rule("qlinear", every(*QLINEAR_POOLS), _propose)
