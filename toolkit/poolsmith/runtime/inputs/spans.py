"""Where a value may lie: between two bounds, or at one number or string."""

from dataclasses import dataclass
from math import inf, isfinite, isnan, nan

import numpy as np

from poolsmith.specs import Array

Scalar = float | str
Column = int | None
"""A place along the last axis, or None for any."""


@dataclass(frozen=True)
class Span:
    """The numbers between two bounds, or just one number, NaN or string if both are that."""

    low: Scalar = -inf
    high: Scalar = inf

    @classmethod
    def at(cls, value: Scalar) -> "Span":
        return cls(value, value)

    @property
    def is_missing(self) -> bool:
        return not isinstance(self.low, str) and isnan(self.low)

    @property
    def middle(self) -> Scalar:
        if isinstance(self.low, str) or isinstance(self.high, str) or self.low == self.high:
            return self.low
        if self.is_missing:
            return nan
        if isfinite(self.low) == isfinite(self.high):
            return (self.low + self.high) / 2 if isfinite(self.low) else 0.0
        bound, way = (self.low, 1) if isfinite(self.low) else (self.high, -1)
        return bound + way * (abs(bound) / 2 or 1)

    def holds(self, values: Array) -> Array:
        if self.is_missing:
            return np.asarray(values != values)
        if self.low == self.high:
            return np.asarray(values == self.low)
        return np.asarray((values > self.low) & (values < self.high))

    def __str__(self) -> str:
        if self.is_missing or self.low == self.high:
            return "NaN" if self.is_missing else scalar_text(self.low)
        if self == Span():
            return "finite"
        if self.low == -inf or self.high == inf:
            return f"above {self.low:g}" if self.high == inf else f"below {self.high:g}"
        return f"between {self.low:g} and {self.high:g}"


def scalar_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else repr(value)
