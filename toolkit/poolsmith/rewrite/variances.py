"""Recognises a variance, for the rules on moments and on normalisation.

mean((x - mean(x))^2)        mean(x^2) - mean(x)^2
"""

from collections import defaultdict
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.rewrite.facts import Facts
from poolsmith.rewrite.matching import before, operands, producer, squared
from poolsmith.rewrite.subjects import Subject, subject_of
from poolsmith.specs import ReduceSpec

MEANS = ("ReduceMean", "GlobalAveragePool")

_Means = dict[tuple[ir.Value, tuple[int, ...]], list[ir.Value]]


@dataclass(frozen=True)
class Variance:
    x: ir.Value
    spec: ReduceSpec
    value: ir.Value

    def is_mean(self, facts: Facts, value: ir.Value) -> bool:
        return _is_mean_of(facts, value, self.x, self.spec.axes)

    def is_deviation(self, facts: Facts, value: ir.Value) -> bool:
        return _centred(facts, value, self.spec.axes) is self.x


def variance_at(subject: Subject) -> Variance | None:
    """The variance in which `subject` is the mean of the squares."""
    facts, spec = subject.facts, subject.spec
    base = squared(facts, subject.x)
    if base is None or not isinstance(spec, ReduceSpec) or not spec.axes:
        return None
    x = _centred(facts, base, spec.axes)
    # Keras centres first and subtracts the squared mean as well.
    if (difference := _less_squared_mean(facts, subject.y, base, spec)) is not None:
        return Variance(x or base, spec, difference)
    return Variance(x, spec, subject.y) if x else None


def means_of(facts: Facts, x: ir.Value, axes: tuple[int, ...]) -> list[ir.Value]:
    return facts.once(_index_means).get((x, axes), [])


def spec_of_mean(facts: Facts, value: ir.Value) -> ReduceSpec | None:
    node = producer(value, *MEANS)
    spec = subject_of(facts, node).spec if node else None
    return spec if isinstance(spec, ReduceSpec) else None


def _index_means(facts: Facts) -> _Means:
    means: _Means = defaultdict(list)
    for node in facts.nodes_of(MEANS):
        if spec := spec_of_mean(facts, node.outputs[0]):
            means[operands(node)[0], spec.axes].append(node.outputs[0])
    return means


def _is_mean_of(facts: Facts, value: ir.Value, x: ir.Value, axes: tuple[int, ...]) -> bool:
    """With its axes kept or put back, so that it lines up with `x`."""
    value = before(value, "Identity")
    view = producer(value, "Unsqueeze", "Reshape")
    mean = operands(view)[0] if view else value
    spec, node = spec_of_mean(facts, mean), mean.producer()
    if spec is None or node is None or node.inputs[0] is not x or spec.axes != axes:
        return False
    kept = ReduceSpec(spec.kind, spec.input_shape, axes).output_shape
    return facts.shape(value) == kept if view else spec.keepdims


def _centred(facts: Facts, value: ir.Value, axes: tuple[int, ...]) -> ir.Value | None:
    """The x for which `value` is `x - mean(x)`."""
    if (difference := producer(value, "Sub")) is None:
        return None
    x, mean = operands(difference)
    if (expand := producer(mean, "Expand")) and facts.shape(mean) == facts.shape(x) is not None:
        mean = operands(expand)[0]
    return x if _is_mean_of(facts, mean, x, axes) else None


def _less_squared_mean(
    facts: Facts, mean_square: ir.Value, x: ir.Value, spec: ReduceSpec
) -> ir.Value | None:
    for difference in facts.users(mean_square, "Sub"):
        minuend, subtrahend = operands(difference)
        mean = squared(facts, subtrahend)
        if minuend is not mean_square or mean is None:
            continue
        mean = before(mean, "Identity")
        other = spec_of_mean(facts, mean)
        if other and other.keepdims == spec.keepdims and mean in means_of(facts, x, spec.axes):
            return difference.outputs[0]
    return None
