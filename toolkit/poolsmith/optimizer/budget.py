"""How long measuring may take."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from poolsmith.optimizer.workload import Workload

# The default allows for this many sessions or runs at each size, within these bounds.
_SESSIONS, _RUNS = 15, 200
_LEAST_SECONDS, _MOST_SECONDS = 18.0, 100.0
# However slow the model, this many leave time to profile its largest rewrites.
_LEAST_SESSIONS, _LEAST_RUNS = 10, 40


@dataclass(frozen=True)
class Budget:
    deadline: float
    """On the clock of `time.perf_counter`."""

    @classmethod
    def of(cls, seconds: float | None, started: float, workloads: Sequence[Workload]) -> Self:
        """The default grows for a model that is slow to open or to run."""
        if seconds is None:
            needed = sum(max(_SESSIONS * w.open_seconds, _RUNS * w.run_seconds) for w in workloads)
            first = workloads[0]
            least = _LEAST_SESSIONS * first.open_seconds + _LEAST_RUNS * first.run_seconds
            seconds = max(min(needed, _MOST_SECONDS), _LEAST_SECONDS, least)
        return cls(started + seconds)

    @property
    def spent(self) -> bool:
        return time.perf_counter() >= self.deadline

    @property
    def left(self) -> float:
        return max(0.0, self.deadline - time.perf_counter())

    def share(self, fraction: float) -> Self:
        """A part of what is left. Whatever it does not use stays with the rest."""
        return type(self)(time.perf_counter() + fraction * self.left)

    def extended(self, seconds: float) -> Self:
        return type(self)(self.deadline + seconds)
