"""A ratio of two run times, and how far it can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Self

# Student's t at 97.5%, for 1, 2, ... degrees of freedom. The last one stands for all beyond it.
_T = (12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16, 2.14, 2.13)

# A few trials can agree by luck. Sessions of one model are never more alike than this.
_LEAST_DEVIATION = 0.005


@dataclass(frozen=True)
class Speedup:
    """Time before over time after, with its 95% confidence interval."""

    ratio: float
    low: float
    high: float

    @classmethod
    def from_trials(cls, ratios: Sequence[float]) -> Self:
        """From the ratios of two or more independent trials."""
        logs = [math.log(ratio) for ratio in ratios]
        deviation = max(stdev(logs), _LEAST_DEVIATION)
        margin = _T[min(len(logs) - 1, len(_T)) - 1] * deviation / math.sqrt(len(logs))
        centre = fmean(logs)
        return cls(math.exp(centre), math.exp(centre - margin), math.exp(centre + margin))

    def exceeds(self, threshold: float) -> bool:
        """Whether this is a gain clear of the noise, and at least `threshold`."""
        return self.low > 1 and self.ratio >= threshold

    def leans_over(self, threshold: float) -> bool:
        """`exceeds`, at half the margin."""
        return self.ratio * self.low > 1 and self.ratio >= threshold

    def is_unsure_of(self, threshold: float) -> bool:
        """Whether both no gain and one of `threshold` lie within the interval."""
        return self.low <= 1 and threshold <= self.high

    def settles(self, threshold: float) -> bool:
        """Whether more trials are unlikely to change what `exceeds` says.

        Looking after every trial gives chance many tries, so a gain needs twice the usual margin.
        """
        return self.high < threshold or self.ratio * (self.low / self.ratio) ** 2 > threshold

    def __str__(self) -> str:
        digits = 2 if self.ratio < 10 else 1 if self.ratio < 100 else 0
        return f"{self.ratio:.{digits}f}x ({self.low:.{digits}f}-{self.high:.{digits}f})"
