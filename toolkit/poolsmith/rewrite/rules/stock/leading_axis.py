"""A sum over a middle axis at batch 1 becomes a stock sum over the first, which is faster.

x[1, C, H, W] -> ReduceMean(1) -> y        x -> Squeeze -> ReduceMean(0) -> Unsqueeze -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import over_axes
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import ReduceSpec


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, spec = anchor.analysis, anchor.spec
    if not isinstance(spec, ReduceSpec) or not spec.axes:
        return
    leading, trailing = spec.input_shape[: spec.axes[0]], spec.input_shape[spec.axes[-1] + 1 :]
    if set(leading) != {1} or set(trailing) <= {1}:
        return
    ones, axes = range(len(leading)), [axis - len(leading) for axis in spec.axes]
    x = over_axes(analysis, "Squeeze", anchor.x, ones)
    total = over_axes(analysis, anchor.node.op_type, x, axes, keepdims=int(spec.keepdims))
    yield Proposal({anchor.y: over_axes(analysis, "Unsqueeze", total, ones)}, by_default=False)


RULE = Rule("leading_axis", every("ReduceMean", "ReduceSum"), _propose)
