"""Values that a type cannot reach. No measure of noise judges these, so they have own rules."""

from dataclasses import dataclass

import numpy as np

from poolsmith.specs import Array
from poolsmith.verifier.precision.codings import FloatCoding, IntegerCoding
from poolsmith.verifier.precision.trial import Trial

_SMALLEST_MASK = 9e3
"""Some converters turn the lowest float32 into -10,000, not into -65,504."""
_CLIPPED_SHARE = 0.005
_CLIPPED_POWER = 0.005
_OVERSHOOT = 2
_FEW_VALUES = 256
"""The range of so small a tensor varies widely from sample to sample."""
_FEW_VALUES_OVERSHOOT = 4
_FEW_CODES = 16


@dataclass(frozen=True)
class Clipping:
    share: float
    """Of the values."""
    power: float
    """The share of the tensor's power that is cut off."""
    overshoot: float
    """The range that the values need, as a multiple of the one that they have."""
    size: int

    @property
    def is_felt(self) -> bool:
        return self.power >= _CLIPPED_POWER

    @property
    def is_severe(self) -> bool:
        """More than calibration on other samples, or by a percentile, would leave."""
        overshoot = _OVERSHOOT if self.size >= _FEW_VALUES else _FEW_VALUES_OVERSHOOT
        return self.is_felt and self.share >= _CLIPPED_SHARE and self.overshoot >= overshoot

    def __str__(self) -> str:
        need = f"they need {self.overshoot:.2g}x the range"
        return f"{percent(self.share)} of values clipped; {need}"


def clipping(trial: Trial, truth: Array) -> Clipping | None:
    """How A's own result fits B's codes."""
    if trial.limits is None or trial.coding is None or not truth.size:
        return None
    values = np.where(np.isfinite(truth), truth, 0).astype(np.float64)
    low, high = trial.limits
    lost = np.abs(values - np.clip(values, low, high))
    if not (count := np.count_nonzero(lost > trial.coding.step(values))):
        return None
    # One side may be all that is short, as when the zero point is wrong.
    width = high - low
    overshoot = max(1 + np.max(lost / width), np.max(np.ptp(values) / width))
    power = np.square(lost).sum() / np.square(values).sum()
    return Clipping(count / values.size, float(power), float(overshoot), values.size)


def wasted_range(trial: Trial) -> str | None:
    if not isinstance(trial.coding, IntegerCoding) or trial.actual.size < _FEW_VALUES:
        return None
    steps = trial.actual / trial.coding.step(trial.actual)
    used = round(float(np.ptp(steps))) + 1
    return f"its values span only {used} of its codes" if used <= _FEW_CODES else None


def masked(trial: Trial, narrow: FloatCoding) -> Array:
    """Where A's result is beyond the type, and B's is as good as infinite the same way."""
    alike = trial.actual * np.sign(trial.expected) >= _SMALLEST_MASK
    return np.asarray((np.abs(trial.expected) > narrow.largest) & alike)


def is_beyond(values: Array, narrow: FloatCoding) -> bool:
    return values.dtype.kind == "f" and bool((np.abs(values) > narrow.largest).any())


def overflow(values: Array, narrow: FloatCoding) -> str:
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    reach = f"A's values reach {peak:.3g}, " if peak > narrow.largest else ""
    return (
        f"overflows {name_of(narrow)}: {reach}the largest {name_of(narrow)} is {narrow.largest:.5g}"
    )


def name_of(coding: FloatCoding) -> str:
    return coding.dtype.name.lower()


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"
