"""A large window is pooled one axis at a time, in stock operators.

x -> AveragePool(11x11) -> y        x -> AveragePool(11x1) -> AveragePool(1x11) -> y

That is exact for any padding, because a window's divisor is the product of its two lengths.
"""

from collections.abc import Iterator
from math import prod

from poolsmith.rewrite.analysis.proofs import kernel_fits
from poolsmith.rewrite.ort_quirks.old_versions import PADS_MIXED_UP, old_deviations
from poolsmith.rewrite.ort_quirks.pool_fusions import follows_constant_pad
from poolsmith.rewrite.patches import Operand, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import one_axis_at_a_time
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec
from poolsmith.specs.onnx import pool_attributes

_LEAST_SAVING = 2
"""In cells read for each result. Below this, the second pass over memory costs more."""


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    spec = anchor.spec
    if not isinstance(spec, PoolSpec):
        return
    windows = spec.windows
    reads = sum(w.kernel * prod(v.stride for v in windows[i + 1 :]) for i, w in enumerate(windows))
    if prod(w.kernel for w in windows) < _LEAST_SAVING * reads:
        return
    if any(isinstance(window.pads, str) for window in windows):
        return
    require(kernel_fits(spec), Reason.SHORT_INPUT)
    require(not follows_constant_pad(anchor.x), Reason.INVITES_FUSION)
    result: Operand = anchor.x
    for step in one_axis_at_a_time(spec):
        require(
            PADS_MIXED_UP not in old_deviations(step, anchor.analysis.opset), Reason.OLD_VERSIONS
        )
        result = stock("AveragePool", result, **pool_attributes(step))
    yield Proposal({anchor.y: result}, by_default=False)


RULE = Rule("separable", every("AveragePool"), _propose)
