"""Whether the precision explains what one layer did."""

from dataclasses import dataclass, replace
from math import inf, log10

import numpy as np

from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import Comparison, errors_of
from poolsmith.verifier.explain.mismatch import measure
from poolsmith.verifier.findings import Finding, Kind
from poolsmith.verifier.precision.causes import (
    cause_of,
    evident_faults,
    node_changes,
    wiring_faults,
)
from poolsmith.verifier.precision.codings import FloatCoding, IntegerCoding
from poolsmith.verifier.precision.detection import precisions_in
from poolsmith.verifier.precision.layers import CodedLayer
from poolsmith.verifier.precision.ranges import (
    SMALLEST_MASK,
    clipping,
    collapse,
    is_beyond,
    overflow,
    wasted_range,
)
from poolsmith.verifier.precision.trial import ShapeError, Trial
from poolsmith.verifier.result import LayerNoise, Mismatch, NodeInfo, Precision

_USUAL_EXCESS_DB = 3
_MOST_EXCESS_DB = 9
_WRONG_ELEMENT = 4
"""In standard deviations of the predicted noise. It only serves to say where the errors lie."""
_GROSS_DB = 20
"""A faulty layer this noisy may only have been paired wrongly."""
_MOST_DB = 300
_HUGE = 1e38


@dataclass(frozen=True)
class Standard:
    """What B is held to."""

    precision: Precision
    narrow: FloatCoding | None
    """The float type of B that reaches least far."""
    judges_ranges: bool
    """Whether the sample is real data, such as the ranges were calibrated for."""


def judge_trial(trial: Trial, truth: Array, standard: Standard) -> Finding:
    """`truth` is A's result in the whole model, where nothing was rounded."""
    value, clipped = trial.layer.b.result, clipping(trial, truth)
    remark = str(clipped) if clipped and clipped.is_felt else wasted_range(trial)
    noise = _noise(trial, truth, remark)
    if mismatch := _fault(trial, truth, standard):
        is_gross = not noise or noise.snr_db < _GROSS_DB
        return Finding(Kind.FAULT, value, mismatch, noise, is_doubtful=is_gross)
    if cause := collapse(trial, truth):
        return Finding(
            Kind.FAULT, value, _located(trial, truth, trial.actual != truth, cause), noise
        )
    if not (clipped and clipped.is_severe and trial.limits):
        return Finding(Kind.SOUND, value, figure=noise)
    if not standard.judges_ranges:
        note = f"On generated inputs, {noise.op} '{noise.layer}' has {remark}." if noise else ""
        return Finding(Kind.CLIPPED, value, figure=noise, note=note)
    wrong = (truth < trial.limits[0]) | (truth > trial.limits[1])
    return Finding(Kind.FAULT, value, _located(trial, truth, wrong, str(clipped)), noise)


def passed_to(origin: CodedLayer, fault: Finding, standard: Standard) -> Finding:
    """The fault as that of the earlier layer whose overflow shows here."""
    assert fault.mismatch is not None
    assert standard.narrow is not None
    here = fault.mismatch.node_a or fault.mismatch.node_b
    cause = f"overflows {standard.narrow}, which changes the result of {here}"
    return replace(fault, mismatch=mismatch_at(origin, fault.mismatch.problem, cause))


def failure(layer: CodedLayer, error: Exception) -> Finding:
    """A layer that does not run on A's values, or gives another shape."""
    is_shape = isinstance(error, ShapeError)
    usual = "the result has another shape" if is_shape else "the layer does not run on A's values"
    cause = [*wiring_faults(layer), *node_changes(layer), usual][0]
    return Finding(
        Kind.FAULT, layer.b.result, mismatch_at(layer, str(error), cause), is_doubtful=True
    )


def _fault(trial: Trial, truth: Array, standard: Standard) -> Mismatch | None:
    if cause := _out_of_range(trial, truth, standard.narrow):
        return _located(trial, truth, errors_of(truth, trial.actual) == inf, cause)
    if coarser := _coarser_type(trial.layer, standard.precision):
        cause = f"works in {coarser}, which is coarser than {standard.precision}"
        return _located(trial, truth, trial.actual != truth, cause)
    excess_db = _decibels(trial.excess)
    is_suspect = excess_db > _USUAL_EXCESS_DB and not trial.is_estimate
    if excess_db <= _MOST_EXCESS_DB and not (is_suspect and any(evident_faults(trial))):
        return None
    wrong = trial.errors**2 > _WRONG_ELEMENT**2 * trial.noise
    found = _located(trial, trial.expected, wrong, cause_of(trial, standard.narrow))
    problem = f"{excess_db:.0f} dB more than {standard.precision} explains; {found.problem}"
    return replace(found, problem=problem)


def _out_of_range(trial: Trial, truth: Array, narrow: FloatCoding | None) -> str | None:
    if trial.actual.dtype.kind != "f":
        return None
    lost = np.isfinite(truth) & ~np.isfinite(trial.actual)
    # A mask does its work as well if it becomes infinite.
    is_inner_mask = trial.has_mask and not trial.layer.b.result.is_graph_output()
    mask_size = SMALLEST_MASK if is_inner_mask else _HUGE
    lost &= (trial.actual != np.sign(truth) * inf) | (np.abs(truth) < mask_size)
    if narrow and not trial.has_mask:
        inside = any(is_beyond(tensor, narrow) for tensor in trial.inner.values())
        if inside and np.isfinite(trial.expected).all():
            return overflow(truth, narrow)
    if not lost.any():
        return None
    if isinstance(trial.coding, IntegerCoding) and not np.isfinite(trial.coding.scale).all():
        return "scale is not finite: calibration has met an infinity or a NaN"
    if narrow and (
        trial.has_mask or is_beyond(trial.expected[lost & np.isfinite(trial.expected)], narrow)
    ):
        return overflow(truth, narrow)
    if not np.isfinite(trial.expected[lost]).any():
        why = f"underflows {narrow}" if narrow else "rounds to zero"
        return f"an input {why}, which makes the result NaN or infinite"
    is_overflow = np.isinf(trial.actual[lost]).all()
    return overflow(truth, narrow) if narrow and is_overflow else "gives NaN or infinity"


def _coarser_type(layer: CodedLayer, precision: Precision) -> Precision | None:
    in_a, in_b = (precisions_in(side.nodes) for side in (layer.a, layer.b))
    order = list(Precision)
    return next((each for each in order[order.index(precision) + 1 :] if each in in_b - in_a), None)


def _noise(trial: Trial, truth: Array, remark: str | None) -> LayerNoise | None:
    if not remark and not trial.errors.any():
        return None
    signal = np.where(trial.judged & np.isfinite(truth), truth, 0).astype(np.float64)
    errors = np.where(trial.judged & np.isfinite(truth), trial.actual - signal, 0)
    if not signal.any() or not errors.any() or trial.coding is None:
        return None
    side = trial.layer.a
    node = side.main
    name = (node and node.name) or str(side.result.name)
    snr_db = _decibels(np.square(signal).sum() / np.square(errors).sum())
    return LayerNoise(
        name, node.op_type if node else "input", snr_db, _decibels(trial.excess), remark
    )


def _located(trial: Trial, expected: Array, wrong: Array, cause: str) -> Mismatch:
    layer = trial.layer
    expected = expected.astype(trial.actual.dtype)
    errors = errors_of(expected, trial.actual)
    wrong = np.asarray(wrong if wrong.any() else errors > 0)
    comparison = Comparison(expected, trial.actual, float(errors[wrong].max(initial=0)), inf, wrong)
    found = measure(str(layer.a.result.name), layer.a.main, layer.b.main, comparison)
    return replace(found, blame=cause)


def mismatch_at(layer: CodedLayer, problem: str, cause: str) -> Mismatch:
    a, b = (NodeInfo.of(side.main) if side.main else None for side in (layer.a, layer.b))
    return Mismatch(str(layer.a.result.name), a, b, problem, blame=cause)


def _decibels(ratio: float) -> float:
    return max(-_MOST_DB, min(10 * log10(ratio), _MOST_DB)) if ratio > 0 else -_MOST_DB
