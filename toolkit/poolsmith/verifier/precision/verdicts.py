"""Whether the precision explains what one layer did."""

from dataclasses import dataclass, replace
from math import inf, log10

import numpy as np

from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import Comparison, errors_of
from poolsmith.verifier.explain.mismatch import measure
from poolsmith.verifier.precision.causes import (
    cause_of,
    evident_faults,
    node_changes,
    wiring_faults,
)
from poolsmith.verifier.precision.codings import FloatCoding, IntegerCoding
from poolsmith.verifier.precision.detection import precisions_in
from poolsmith.verifier.precision.layers import Layer, LayerPlan
from poolsmith.verifier.precision.ranges import (
    SMALLEST_MASK,
    clipping,
    is_beyond,
    name_of,
    overflow,
    wasted_range,
)
from poolsmith.verifier.precision.trial import ShapeError, Trial
from poolsmith.verifier.precision_result import LayerNoise, Precision
from poolsmith.verifier.result import Mismatch, NodeInfo

_USUAL_EXCESS_DB = 3
_MOST_EXCESS_DB = 9
_WRONG_ELEMENT = 4
"""In standard deviations of the predicted noise. It only serves to say where the errors lie."""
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


@dataclass(frozen=True)
class Finding:
    layer: Layer
    noise: LayerNoise | None = None
    """Unless the layer adds no error."""
    mismatch: Mismatch | None = None
    clips: bool = False

    @property
    def cause(self) -> str | None:
        return self.mismatch.blame if self.mismatch else None

    def passed_to(self, origin: Layer, standard: Standard) -> "Finding":
        """The fault as that of the earlier layer whose overflow shows here."""
        assert self.mismatch is not None
        assert standard.narrow is not None
        here = self.mismatch.node_a or self.mismatch.node_b
        cause = f"overflows {name_of(standard.narrow)}, which changes the result of {here}"
        return replace(self, mismatch=_mismatch(origin, self.mismatch.problem, cause))


def judge_trial(
    trial: Trial, truth: Array, plan: LayerPlan, standard: Standard, *, has_mask: bool
) -> Finding:
    """`truth` is A's result in the whole model, where nothing was rounded."""
    layer, clipped = trial.layer, clipping(trial, truth)
    excess_db = _decibels(trial.excess)
    remark = str(clipped) if clipped and clipped.is_felt else wasted_range(trial)
    finding = Finding(layer, _noise(trial, truth, excess_db, remark))
    if cause := _out_of_range(trial, truth, standard.narrow, has_mask=has_mask):
        wrong = errors_of(truth, trial.actual) == inf
        return replace(finding, mismatch=_located(trial, truth, wrong, cause))
    if coarser := _coarser_type(layer, standard.precision):
        cause = f"works in {coarser}, which is coarser than {standard.precision}"
        return replace(finding, mismatch=_located(trial, truth, trial.actual != truth, cause))
    is_suspect = excess_db > _USUAL_EXCESS_DB and not trial.is_estimate
    if excess_db > _MOST_EXCESS_DB or (is_suspect and any(evident_faults(trial, plan.in_a))):
        wrong = trial.errors**2 > _WRONG_ELEMENT**2 * trial.noise
        found = _located(trial, trial.expected, wrong, cause_of(trial, plan.in_a, standard.narrow))
        problem = f"{excess_db:.0f} dB more than {standard.precision} explains; {found.problem}"
        return replace(finding, mismatch=replace(found, problem=problem))
    if clipped and clipped.is_severe and trial.limits:
        if not standard.judges_ranges:
            return replace(finding, clips=True)
        wrong = (truth < trial.limits[0]) | (truth > trial.limits[1])
        return replace(finding, mismatch=_located(trial, truth, wrong, str(clipped)), clips=True)
    return finding


def failure(layer: Layer, plan: LayerPlan, error: Exception) -> Finding:
    """A layer that does not run on A's values, or gives another shape."""
    is_shape = isinstance(error, ShapeError)
    usual = "the result has another shape" if is_shape else "the layer does not run on A's values"
    cause = [*wiring_faults(layer, plan.in_a), *node_changes(layer), usual][0]
    return Finding(layer, mismatch=_mismatch(layer, str(error), cause))


def _out_of_range(
    trial: Trial, truth: Array, narrow: FloatCoding | None, *, has_mask: bool
) -> str | None:
    if trial.actual.dtype.kind != "f":
        return None
    lost = np.isfinite(truth) & ~np.isfinite(trial.actual)
    # A mask does its work as well if it becomes infinite.
    is_inner_mask = has_mask and not trial.layer.b.result.is_graph_output()
    mask_size = SMALLEST_MASK if is_inner_mask else _HUGE
    lost &= (trial.actual != np.sign(truth) * inf) | (np.abs(truth) < mask_size)
    if narrow and not has_mask:
        inside = any(is_beyond(tensor, narrow) for tensor in trial.inner.values())
        if inside and np.isfinite(trial.expected).all():
            return overflow(truth, narrow)
    if not lost.any():
        return None
    if isinstance(trial.coding, IntegerCoding) and not np.isfinite(trial.coding.scale).all():
        return "scale is not finite: calibration has met an infinity or a NaN"
    if narrow and (
        has_mask or is_beyond(trial.expected[lost & np.isfinite(trial.expected)], narrow)
    ):
        return overflow(truth, narrow)
    if not np.isfinite(trial.expected[lost]).any():
        why = f"underflows {name_of(narrow)}" if narrow else "rounds to zero"
        return f"an input {why}, which makes the result NaN or infinite"
    is_overflow = np.isinf(trial.actual[lost]).all()
    return overflow(truth, narrow) if narrow and is_overflow else "gives NaN or infinity"


def _coarser_type(layer: Layer, precision: Precision) -> Precision | None:
    in_a, in_b = (precisions_in(side.region.nodes) for side in (layer.a, layer.b))
    order = list(Precision)
    return next((each for each in order[order.index(precision) + 1 :] if each in in_b - in_a), None)


def _noise(trial: Trial, truth: Array, excess_db: float, remark: str | None) -> LayerNoise | None:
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
    return LayerNoise(name, node.op_type if node else "input", snr_db, excess_db, remark)


def _located(trial: Trial, expected: Array, wrong: Array, cause: str) -> Mismatch:
    layer = trial.layer
    expected = expected.astype(trial.actual.dtype)
    errors = errors_of(expected, trial.actual)
    wrong = np.asarray(wrong if wrong.any() else errors > 0)
    comparison = Comparison(expected, trial.actual, float(errors[wrong].max(initial=0)), inf, wrong)
    found = measure(str(layer.a.result.name), layer.a.main, layer.b.main, comparison)
    return replace(found, blame=cause)


def _mismatch(layer: Layer, problem: str, cause: str) -> Mismatch:
    a, b = (NodeInfo.of(side.main) if side.main else None for side in (layer.a, layer.b))
    return Mismatch(str(layer.a.result.name), a, b, problem, blame=cause)


def _decibels(ratio: float) -> float:
    return max(-_MOST_DB, min(10 * log10(ratio), _MOST_DB)) if ratio > 0 else -_MOST_DB
