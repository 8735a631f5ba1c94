"""onnxruntime's quantised pools become ours.

x -> com.microsoft.QLinearAveragePool -> y        x -> NativeQLinearAveragePool -> y

Among quantised convolutions it is also offered channels last, between two Transposes that cancel
those which onnxruntime puts around its convolutions.
"""

from collections.abc import Iterator

from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import QLINEAR_POOLS, Anchor
from poolsmith.rewrite.patterns.layouts import (
    from_channels_last,
    has_quantized_convolutions,
    to_channels_last,
    transposed,
)
from poolsmith.rewrite.patterns.quantization import code_parameters
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, op, attributes = anchor.analysis, anchor.node.op_type, native_attributes(anchor)
    require(anchor.dtype, Reason.UNKNOWN_TYPE)
    _, x_scale, x_zero, y_scale, y_zero = (*anchor.node.inputs, None, None, None, None)[:5]
    codes = (
        *code_parameters(analysis, x_scale, x_zero, anchor.dtype),
        *code_parameters(analysis, y_scale, y_zero, anchor.dtype),
    )
    rank = analysis.rank(anchor.x)
    if rank and not attributes.get("channels_last") and analysis.once(has_quantized_convolutions):
        x = transposed(anchor.x, to_channels_last(rank))
        pool = native(op, x, *codes, **attributes | {"channels_last": 1})
        yield Proposal(from_channels_last(analysis, anchor.y, pool, rank), by_default=rank == 4)
    yield Proposal({anchor.y: native(op, anchor.x, *codes, **attributes)})


RULE = Rule("qlinear", every(*QLINEAR_POOLS), _propose)
