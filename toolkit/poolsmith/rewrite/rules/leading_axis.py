"""A sum over a middle axis at batch 1 becomes a stock sum over the first, which is faster.

x[1, C, H, W] -> ReduceMean(1) -> y        x -> Squeeze -> ReduceMean(0) -> Unsqueeze -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import over_axes
from poolsmith.rewrite.subjects import Subject
from poolsmith.specs import ReduceSpec


def _propose(subject: Subject) -> Iterator[Proposal]:
    facts, spec = subject.facts, subject.spec
    if not isinstance(spec, ReduceSpec) or not spec.axes:
        return
    leading, trailing = spec.input_shape[: spec.axes[0]], spec.input_shape[spec.axes[-1] + 1 :]
    if set(leading) != {1} or set(trailing) <= {1}:
        return
    ones, axes = range(len(leading)), [axis - len(leading) for axis in spec.axes]
    x = over_axes(facts, "Squeeze", subject.x, ones)
    total = over_axes(facts, subject.node.op_type, x, axes, keepdims=int(spec.keepdims))
    yield Proposal({subject.y: over_axes(facts, "Unsqueeze", total, ones)}, by_default=False)


RULE = Rule("leading_axis", every("ReduceMean", "ReduceSum"), _propose)
