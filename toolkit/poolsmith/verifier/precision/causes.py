"""Says in words why a layer's error is more than its precision explains."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from poolsmith.runtime.host import saturates_int8_sums
from poolsmith.specs import Array
from poolsmith.verifier.explain.mismatch import attribute_changes
from poolsmith.verifier.pairing.weights import Stored
from poolsmith.verifier.precision.codings import FloatCoding
from poolsmith.verifier.precision.layers import CodedLayer
from poolsmith.verifier.precision.outline import ACTIVATIONS
from poolsmith.verifier.precision.quantizers import read_coding, written_coding
from poolsmith.verifier.precision.ranges import SMALLEST_MASK, is_beyond, percent
from poolsmith.verifier.precision.trial import Trial
from poolsmith.verifier.precision.weights import Weight, shared_axes
from poolsmith.verifier.quantized import data_operands, plain_op
from poolsmith.verifier.result import NodeInfo

_EXPLAINED = 0.05
"""A cause holds if taking it away leaves this share of the error's power."""
_MOST_SAFE_CODE = 64.5
_BIAS_READERS = {("Conv", 2), ("ConvTranspose", 2), ("Gemm", 2), ("LayerNormalization", 2)}
_BIAS_READERS |= {("Add", 0), ("Add", 1)}


def cause_of(trial: Trial, narrow: FloatCoding | None) -> str:
    """What B stores or reads differently, or else what its error looks like."""
    layer = trial.layer
    causes = chain(
        wiring_faults(layer),
        evident_faults(trial),
        _weight_faults(trial, narrow),
        node_changes(layer),
        _result_faults(trial),
    )
    return next(causes, None) or _kernel_fault(trial)


def evident_faults(trial: Trial) -> Iterator[str]:
    """Faults that B's graph shows, and that no converter makes on purpose."""
    yield from _misread_inputs(trial.layer)
    for weight in filter(_is_bias, trial.weights):
        is_absent = weight.stored is None or not weight.stored.values.any()
        if is_absent and weight.exact.any() and not weight.is_rounding.all():
            yield f"bias is missing: B does not add '{weight.value.name}'"


def wiring_faults(layer: CodedLayer) -> Iterator[str]:
    ours = layer.sources.values()
    for value in ours:
        if value not in layer.a.inputs:
            instead = [f" in place of '{v.name}'" for v in layer.a.inputs if v not in ours]
            yield f"reads '{value.name}'{instead[0] if instead else ', which A does not'}"


def node_changes(layer: CodedLayer) -> Iterator[str]:
    a, b = layer.a, layer.b
    if len(a.working) == len(b.working):
        for theirs, ours in zip(a.working, b.working, strict=True):
            if theirs.op_type != plain_op(ours):
                yield f"operator: {theirs.op_type} in A, {ours.op_type} in B"
            elif ours.op_type != "Cast":
                yield from attribute_changes(theirs, ours)


def _misread_inputs(layer: CodedLayer) -> Iterator[str]:
    b = layer.b.tested
    for node in layer.b.varying:
        for index, value in data_operands(node):
            written = written_coding(b, value) if value in b.variables else None
            if not written or not (read := read_coding(b, node, index)):
                continue
            source = layer.sources.get(value, value)
            name = f"'{source.name}'"
            if written.scale.size > 1 or read.scale.size > 1:
                continue
            zero, own_zero = int(read.zero_point.item()), int(written.zero_point.item())
            if zero != own_zero:
                yield f"reads {name} with zero point {zero}, but it was written with {own_zero}"
            if not np.isclose(gain := (read.scale / written.scale).item(), 1):
                yield f"scale is {gain:.3g}x: reads {name} with another than it was written with"


def _weight_faults(trial: Trial, narrow: FloatCoding | None) -> Iterator[str]:
    for weight in trial.weights:
        name, stored = f"'{weight.value.name}'", weight.stored
        if stored is None or weight.is_rounding.all():
            continue
        if narrow and is_beyond(weight.exact[np.abs(stored.values) >= SMALLEST_MASK], narrow):
            yield f"{name} overflows {narrow}"
        else:
            fault = _stored_fault(weight, stored)
            yield f"{'bias' if _is_bias(weight) else 'weight'} {name}: {fault}"
    for weight in trial.weights:
        if weight.stored and weight.stored.is_transposed and len(set(weight.exact.shape)) == 1:
            yield f"weight '{weight.value.name}' is transposed"


def _is_bias(weight: Weight) -> bool:
    return any((node.op_type, index) in _BIAS_READERS for node, index in weight.value.uses())


def _stored_fault(weight: Weight, stored: Stored) -> str:
    exact, values = weight.exact.astype(np.float64), stored.values.astype(np.float64)
    errors = values - exact
    if exact.size == 1 and stored.scales is None:
        return f"is {exact.item():.6g} in A, {values.item():.6g} in B"
    # With few bits, rounding is itself a large part of the error.
    reach = 0 if stored.scales is None else np.abs(stored.scales) / 2
    gain = _gains(exact, values)
    if _explains(*(np.maximum(np.abs(e) - reach, 0) for e in (errors, values - gain * exact))):
        return f"{'scale' if stored.scales is not None else 'every value'} is {gain.item():.3g}x"
    axes = None if stored.scales is None else shared_axes(stored.scales, exact.ndim)
    if (scales := stored.scales) is not None:
        offsets = np.rint((errors / scales).mean(axes, keepdims=True))
        if _explains(errors, errors - offsets * scales):
            return f"zero point is off by {-offsets.flat[np.abs(offsets).argmax()]:g}"
        gains = _gains(exact, values, axes)
        if gains.size == scales.size and _explains(errors, values - gains * exact):
            return _scale_fault(scales.ravel(), gains.ravel())
        if (np.abs(errors) <= 0.51 * scales).all():
            return f"rounded to only {len(np.unique(np.rint(values / scales)))} levels"
    wrong = ~weight.is_rounding
    if (np.abs(values) >= 0.99 * np.abs(values).max(axes, keepdims=True))[wrong].mean() > 0.9:
        return f"{percent(wrong.mean())} of values clipped"
    return f"{percent(wrong.mean())} of values differ from A's, by up to {np.abs(errors).max():.3g}"


def _scale_fault(scales: Array, gains: Array) -> str:
    needed = scales / gains
    for order, arranged in (("reverse", needed[::-1]), ("the wrong", _ranked_as(needed, scales))):
        if np.nanmedian(np.abs(arranged / scales - 1)) < 0.01 < np.nanmedian(np.abs(gains - 1)):
            return f"per-channel scales are in {order} order"
    wrong = np.flatnonzero(np.abs(gains - 1) > 0.02)
    worst = np.nanargmax(np.abs(gains - 1))
    others = f", and wrong in {len(wrong) - 1} more" if len(wrong) > 1 else ""
    return f"scale is {gains[worst]:.3g}x in channel {worst}{others}"


def _ranked_as(values: Array, model: Array) -> Array:
    return np.sort(values)[np.argsort(np.argsort(model))]


def _result_faults(trial: Trial) -> Iterator[str]:
    errors, expected = trial.errors, np.where(trial.judged, trial.expected, 0)
    actual = expected + errors
    activation = next((n for n in trial.layer.a.varying if n.op_type in ACTIVATIONS), None)
    inside = np.clip(actual, expected.min(), expected.max()) - expected
    if activation and _explains(errors, inside):
        yield f"{NodeInfo.of(activation)} is missing, or has other bounds"
    if _explains(errors, actual - (gain := _gains(expected, actual)) * expected):
        yield f"scale is {gain.item():.3g}x: so is every result"
    # Where an activation or the range holds a result, an offset does not show.
    free = (expected != expected.min()) & (actual != actual.min())
    for axis in {1, errors.ndim - 1} if errors.ndim > 1 else ():
        others = tuple(other for other in range(errors.ndim) if other != axis)
        counts = np.maximum(free.sum(others, keepdims=True), 1)
        offsets = (errors * free).sum(others, keepdims=True) / counts
        if counts.max() == 1:
            continue
        if _explains(errors * free, (errors - offsets) * free):
            yield "bias is missing or wrong: each channel is off by a constant"
        if _explains(errors, actual - _gains(expected, actual, others) * expected):
            yield "per-channel scales are wrong: each channel is off by a factor"


def _can_saturate(weight: Weight) -> bool:
    """Whether two of its codes, each times 255, can pass 16 bits."""
    stored = weight.stored
    if stored is None or stored.scales is None or not stored.is_bytes:
        return False
    return bool((np.abs(stored.values) > _MOST_SAFE_CODE * np.abs(stored.scales)).any())


def _kernel_fault(trial: Trial) -> str:
    layer = trial.layer
    ops = [node.op_type for node in layer.b.working if plain_op(node) != node.op_type]
    if len(layer.a.working) != len(layer.b.working) or not ops:
        in_a, in_b = (", ".join(n.op_type for n in side.working) for side in (layer.a, layer.b))
        nodes = f": {in_a or 'no node'} in A, {in_b or 'no node'} in B" if in_a != in_b else ""
        return f"the layer computes something else{nodes}"
    cause = f"onnxruntime's {ops[0]} computes something else from the same weights and attributes"
    is_product = plain_op(layer.b.working[0]) in ("Conv", "Gemm", "MatMul")
    if is_product and any(map(_can_saturate, trial.weights)) and saturates_int8_sums():
        return f"{cause}; this CPU lacks VNNI, so its sums saturate, which reduce_range avoids"
    return cause


def _gains(exact: Array, values: Array, axes: tuple[int, ...] | None = None) -> Array:
    """The factors that take `exact` closest to `values`."""
    power = np.square(exact).sum(axes, keepdims=True)
    return np.where(power > 0, (exact * values).sum(axes, keepdims=True) / power, 1)


def _explains(errors: Array, left: Array) -> bool:
    return bool(np.square(left).sum() < _EXPLAINED * np.square(errors).sum())
