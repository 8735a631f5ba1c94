"""Recognises a variance, for the rules on moments and on normalisation.

mean((x - mean(x))^2)        mean(x^2) - mean(x)^2
"""

from collections import defaultdict
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import same_shape
from poolsmith.rewrite.patterns.anchors import Anchor, anchor_of
from poolsmith.rewrite.patterns.matchers import before, squared
from poolsmith.specs import ReduceSpec

MEANS = ("ReduceMean", "GlobalAveragePool")

_Means = dict[tuple[ir.Value, tuple[int, ...]], list[ir.Value]]


@dataclass(frozen=True)
class Variance:
    x: ir.Value
    spec: ReduceSpec
    value: ir.Value

    def is_mean(self, analysis: GraphAnalysis, value: ir.Value) -> bool:
        return _is_mean_of(analysis, value, self.x, self.spec.axes)

    def is_deviation(self, analysis: GraphAnalysis, value: ir.Value) -> bool:
        return _centred(analysis, value, self.spec.axes) is self.x


def variance_at(anchor: Anchor) -> Variance | None:
    """The variance in which `anchor` is the mean of the squares."""
    analysis, spec = anchor.analysis, anchor.spec
    base = squared(analysis, anchor.x)
    if base is None or not isinstance(spec, ReduceSpec) or not spec.axes:
        return None
    x = _centred(analysis, base, spec.axes)
    # Keras centres first and subtracts the squared mean as well.
    if (difference := _less_squared_mean(analysis, anchor.y, base, spec)) is not None:
        return Variance(x or base, spec, difference)
    return Variance(x, spec, anchor.y) if x else None


def means_of(analysis: GraphAnalysis, x: ir.Value, axes: tuple[int, ...]) -> list[ir.Value]:
    return analysis.once(_index_means).get((x, axes), [])


def spec_of_mean(analysis: GraphAnalysis, value: ir.Value) -> ReduceSpec | None:
    node = producer(value, *MEANS)
    spec = anchor_of(analysis, node).spec if node else None
    return spec if isinstance(spec, ReduceSpec) else None


def _index_means(analysis: GraphAnalysis) -> _Means:
    means: _Means = defaultdict(list)
    for node in analysis.nodes_of(MEANS):
        if spec := spec_of_mean(analysis, node.outputs[0]):
            means[operands(node)[0], spec.axes].append(node.outputs[0])
    return means


def _is_mean_of(
    analysis: GraphAnalysis, value: ir.Value, x: ir.Value, axes: tuple[int, ...]
) -> bool:
    """With its axes kept or put back, so that it lines up with `x`."""
    value = before(value, "Identity")
    view = producer(value, "Unsqueeze", "Reshape")
    mean = operands(view)[0] if view else value
    spec, node = spec_of_mean(analysis, mean), mean.producer()
    if spec is None or node is None or node.inputs[0] is not x or spec.axes != axes:
        return False
    kept = ReduceSpec(spec.kind, spec.input_shape, axes).output_shape
    return same_shape(analysis.shape(value), kept) if view else spec.keepdims


def _centred(analysis: GraphAnalysis, value: ir.Value, axes: tuple[int, ...]) -> ir.Value | None:
    """The x for which `value` is `x - mean(x)`."""
    if (difference := producer(value, "Sub")) is None:
        return None
    x, mean = operands(difference)
    if (expand := producer(mean, "Expand")) and same_shape(analysis.shape(mean), analysis.shape(x)):
        mean = operands(expand)[0]
    return x if _is_mean_of(analysis, mean, x, axes) else None


def _less_squared_mean(
    analysis: GraphAnalysis, mean_square: ir.Value, x: ir.Value, spec: ReduceSpec
) -> ir.Value | None:
    for difference in analysis.users(mean_square, "Sub"):
        minuend, subtrahend = operands(difference)
        mean = squared(analysis, subtrahend)
        if minuend is not mean_square or mean is None:
            continue
        mean = before(mean, "Identity")
        other = spec_of_mean(analysis, mean)
        if other and other.keepdims == spec.keepdims and mean in means_of(analysis, x, spec.axes):
            return difference.outputs[0]
    return None
