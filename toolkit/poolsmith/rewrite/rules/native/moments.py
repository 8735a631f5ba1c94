"""A mean and a variance of the same values, as in statistics pooling, in one stable operator.

mean = ReduceMean(x)                           mean, variance = Moments(x)
variance = ReduceMean((x - mean)^2)

Whatever makes a standard deviation or an unbiased estimate of the variance stays as it is.
"""

from collections.abc import Iterator
from dataclasses import replace

from poolsmith.rewrite.patches import Output, native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import with_dims_of
from poolsmith.rewrite.patterns.variance import MEANS, means_of, spec_of_mean, variance_at
from poolsmith.rewrite.rule import Proposal, Rule, every


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    if (variance := variance_at(anchor)) is None:
        return
    analysis, spec = anchor.analysis, variance.spec
    moments = native("Moments", variance.x, axes=list(spec.axes))
    moments = moments.giving(anchor.dtype, replace(spec, keepdims=True).output_shape)
    patch = {variance.value: with_dims_of(analysis, spec, Output(moments, 1))}
    for mean in means_of(analysis, variance.x, spec.axes):
        if mean.graph is anchor.node.graph and (mean_spec := spec_of_mean(analysis, mean)):
            patch[mean] = with_dims_of(analysis, mean_spec, moments)
    yield Proposal(patch)


RULE = Rule("moments", every(*MEANS, after=["Mul", "Pow"]), _propose)
