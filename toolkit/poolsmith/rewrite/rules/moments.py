"""A mean and a variance of the same values, as in statistics pooling, in one stable operator.

mean = ReduceMean(x)                           mean, variance = Moments(x)
variance = ReduceMean((x - mean)^2)

Whatever makes a standard deviation or an unbiased estimate of the variance stays as it is.
"""

from collections.abc import Iterator
from dataclasses import replace

from poolsmith.rewrite.patches import Output, native
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import with_dims_of
from poolsmith.rewrite.subjects import Subject
from poolsmith.rewrite.variances import MEANS, means_of, spec_of_mean, variance_at


def _propose(subject: Subject) -> Iterator[Proposal]:
    if (variance := variance_at(subject)) is None:
        return
    facts, spec = subject.facts, variance.spec
    moments = native("Moments", variance.x, axes=list(spec.axes))
    moments = moments.giving(subject.dtype, replace(spec, keepdims=True).output_shape)
    patch = {variance.value: with_dims_of(facts, spec, Output(moments, 1))}
    for mean in means_of(facts, variance.x, spec.axes):
        if mean.graph is subject.node.graph and (mean_spec := spec_of_mean(facts, mean)):
            patch[mean] = with_dims_of(facts, mean_spec, moments)
    yield Proposal(patch)


RULE = Rule("moments", every(*MEANS, after=["Mul", "Pow"]), _propose)
