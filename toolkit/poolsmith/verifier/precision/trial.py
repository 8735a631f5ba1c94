"""One layer of both models on the same inputs, and the noise that rounding should add to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import typical_magnitude
from poolsmith.verifier.pieces import Tensors, cut
from poolsmith.verifier.precision.casts import NARROW_FLOATS, compute
from poolsmith.verifier.precision.codings import Coding, FloatCoding, IntegerCoding
from poolsmith.verifier.precision.layers import CodedLayer, Side
from poolsmith.verifier.precision.quantizers import written_coding
from poolsmith.verifier.precision.weights import Weight, with_noise
from poolsmith.verifier.quantized import PACKED_WEIGHTS, is_quantized

_FLOAT32_NOISE = 3e-5
"""Relative to a result, what another order of float32 operations may do."""
_ESTIMATE_MARGIN = 2
_FEWEST_IN_CHANNEL = 16
_CHANNEL_MARGIN = 4
"""The worst of many channels is further from its prediction than the whole tensor is."""


@dataclass(frozen=True)
class Trial:
    layer: CodedLayer
    weights: list[Weight]
    inputs: Tensors
    """Those of A's side, rounded as B's are."""
    expected: Array
    """A's result, cut to the range of B's codes."""
    actual: Array
    """B's result, as real numbers."""
    weight_noise: Array
    """What rounding the weights does to A's result."""
    variance: Array
    """Of the rounding of results, for each element."""
    limits: tuple[Array, Array] | None
    """The range of B's codes, if it gives codes."""
    codes: IntegerCoding | None
    """The coarsest that the result has passed through."""
    inner: dict[ir.Value, Array]
    """B's narrow float tensors before the result."""
    judged: Array
    """Which elements count."""
    is_estimate: bool
    """Whether the two sides are built so differently that the noise could only be estimated."""
    has_mask: bool = False
    """Whether the layer was given values that the narrow type cannot hold."""

    @property
    def coding(self) -> Coding | None:
        return self.layer.codings.get(self.layer.b.result)

    @cached_property
    def errors(self) -> Array:
        return np.where(self.judged, self.actual.astype(np.float64) - self.expected, 0)

    @cached_property
    def noise(self) -> Array:
        """The predicted variance, with that of the weights spread evenly."""
        return np.asarray(self.variance + self._weight_variance.sum() / max(self.judged.sum(), 1))

    @cached_property
    def excess(self) -> float:
        """The error's power over the predicted one, in the tensor or in its worst channel."""
        # Elements count by their own noise, so that a few large ones cannot drown the others.
        errors = np.where(self.judged, self.errors**2 / self.noise, 0)
        predicted = np.where(self.judged, (self.variance + self._weight_variance) / self.noise, 0)
        ratios = [errors.sum() / (predicted.sum() or 1)]
        if self.is_estimate:
            ratios[0] /= _ESTIMATE_MARGIN
        for axis in {1, errors.ndim - 1} if errors.ndim > 1 and not self.is_estimate else ():
            others = tuple(other for other in range(errors.ndim) if other != axis)
            if errors.size >= _FEWEST_IN_CHANNEL * errors.shape[axis] > 0:
                channels = errors.mean(others) / np.maximum(predicted.mean(others), 1)
                ratios.append(channels.max() / _CHANNEL_MARGIN)
        return float(np.nan_to_num(np.max(ratios), nan=np.inf, posinf=np.inf))

    @cached_property
    def _weight_variance(self) -> Array:
        usable = self.judged & np.isfinite(self.weight_noise)
        return np.where(usable, self.weight_noise**2, 0)


class ShapeError(PoolsmithError):
    """The two sides of a layer give tensors that cannot be compared."""


def run_trial(layer: CodedLayer, weights: list[Weight], for_a: Tensors, for_b: Tensors) -> Trial:
    """`for_a` and `for_b` hold real numbers, by the values of each model."""
    coding = layer.codings.get(layer.b.result)
    actual, inner = _run_b(layer, for_b)
    inputs = {value: for_a[value] for value in layer.a.inputs}
    coded_on_entry = _dynamic_inputs(layer.b)
    for value in coded_on_entry:
        if (other := layer.sources[value]) in inputs:
            inputs[other] = IntegerCoding.spanning(inputs[other]).round(inputs[other])

    rng = np.random.default_rng(0)
    hidden = list(_hidden_roundings(layer.b, coded_on_entry))
    exact = inputs | {weight.value: weight.exact for weight in weights}
    rounded = inputs | {weight.value: weight.rounded(rng) for weight in weights}
    for value, tensor in inputs.items():
        if hidden and tensor.dtype.kind == "f":
            rounded[value] = with_noise(tensor, _step(hidden, tensor), rng)
    expected, noisy = _run_a(layer.a, exact, rounded)
    if expected.shape != actual.shape:
        raise ShapeError(f"A gives {list(expected.shape)}, B gives {list(actual.shape)}")

    chain = list(_codings_of_result(layer.b, coding))
    limits = None
    codes = [each for each in chain if isinstance(each, IntegerCoding)]
    if ranges := [each.limits(expected) for each in codes]:
        lows, highs = (np.broadcast_arrays(*ends) for ends in zip(*ranges, strict=True))
        limits = np.max(lows, axis=0), np.min(highs, axis=0)
        expected, noisy = np.clip(expected, *limits), np.clip(noisy, *limits)
    expected, noisy = np.asarray(expected, np.float64), np.asarray(noisy, np.float64)
    sizes = np.abs(expected) + typical_magnitude(expected)
    variance = (_FLOAT32_NOISE * sizes) ** 2 + np.finfo(np.float64).tiny
    for each in chain:
        variance = variance + each.step(expected).astype(np.float64) ** 2 / 12
    if hidden:
        variance = variance + len(hidden) * _step(hidden, sizes).astype(np.float64) ** 2 / 12
    judged = np.asarray(np.isfinite(expected) & np.isfinite(actual))
    variance = np.where(judged, variance, 1)
    return Trial(
        layer,
        weights,
        inputs,
        expected,
        actual,
        weight_noise=noisy - expected,
        variance=variance,
        limits=limits,
        codes=max(codes, key=lambda each: each.scale.max(), default=None),
        inner=inner,
        judged=judged,
        is_estimate=bool(hidden) or len(layer.a.working) > 1,
    )


def _run_a(side: Side, exact: Tensors, rounded: Tensors) -> tuple[Array, Array]:
    """The result on each set of tensors. Weights go in as inputs, so one session does both."""
    if side.result in exact:
        return exact[side.result], rounded[side.result]
    piece = cut(side.tested, [side.result], exact)
    weights = tuple(value for value in piece.weights if value not in exact)
    runner = replace(piece, inputs=tuple(exact), weights=weights).open(exact)
    expected = np.asarray(runner(exact.values())[0])
    if all(np.array_equal(exact[value], rounded[value]) for value in exact):
        return expected, expected
    return expected, np.asarray(runner(rounded[value] for value in exact)[0])


def _run_b(layer: CodedLayer, reals: Tensors) -> tuple[Array, dict[ir.Value, Array]]:
    side, codings = layer.b, layer.codings
    stored = {v: codings[v].encode(reals[v]) if v in codings else reals[v] for v in side.inputs}
    inner = [v for node in side.varying[:-1] for v in node.outputs if v.dtype in NARROW_FLOATS]
    result, *others = compute(replace(side, outputs=(side.result, *inner)), stored)
    coding = codings.get(side.result)
    return coding.decode(result) if coding else result, dict(zip(inner, others, strict=True))


def _dynamic_inputs(side: Side) -> list[ir.Value]:
    """The inputs that B quantises as they come, to the range that they have."""
    readers = (node for node in side.varying if node.op_type.startswith("DynamicQuantize"))
    values = (node.inputs[0] for node in readers if node.op_type != "DynamicQuantizeLSTM")
    return [value for value in values if value is not None and value in side.inputs]


def _codings_of_result(side: Side, coding: Coding | None) -> Iterator[Coding]:
    """The result's own, and any that it passed through after its last working node."""
    if coding:
        yield coding
    nodes = side.varying
    for node in nodes[nodes.index(side.working[-1]) if side.working else 0 : -1]:
        if node.outputs[0].dtype in NARROW_FLOATS:
            yield FloatCoding(node.outputs[0].dtype)
        elif is_quantized(node) and (earlier := written_coding(side.tested, node.outputs[0])):
            yield earlier


def _hidden_roundings(side: Side, coded_on_entry: list[ir.Value]) -> Iterator[ir.DataType]:
    """The types of B's inner tensors that have no counterpart, so that A cannot round them."""
    nodes = side.varying
    last = nodes.index(side.working[-1]) if side.working else 0
    inside = [inner for node in nodes for inner in list(side.tested.within(node))[1:]]
    recurrent = [node for node in nodes if node.op_type == "DynamicQuantizeLSTM"]
    for node in (*nodes[:last], *inside, *recurrent):
        dtype = node.outputs[0].dtype
        if dtype is not None and dtype in NARROW_FLOATS:
            yield dtype
        elif is_quantized(node) and dtype is not ir.DataType.INT32:
            on_entry = not set(coded_on_entry).isdisjoint(node.inputs)
            if node.op_type not in ("DequantizeLinear", *PACKED_WEIGHTS) and not on_entry:
                yield ir.DataType.UINT8


def _step(types: list[ir.DataType], values: Array) -> Array:
    """The step of the coarsest of the types, if it had to hold these values."""
    if ir.DataType.UINT8 in types:
        return IntegerCoding.spanning(values).step(values)
    return FloatCoding(max(types, key=NARROW_FLOATS.index)).step(values)
