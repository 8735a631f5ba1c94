"""How long measuring may take."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from poolsmith.optimizer.workload import Workload

# The default allows for this many sessions or runs at each size, within these bounds.
_SESSIONS, _RUNS = 15, 200
_LEAST_SECONDS, _MOST_SECONDS = 18.0, 100.0


@dataclass(frozen=True)
class Budget:
    deadline: float
    """On the clock of `time.perf_counter`."""

    @classmethod
    def of(cls, seconds: float | None, started: float, workloads: Sequence[Workload]) -> Self:
        """The default grows for a model that is slow to open or to run."""
        if seconds is None:
            needed = sum(max(_SESSIONS * w.open_seconds, _RUNS * w.run_seconds) for w in workloads)
            seconds = min(max(_LEAST_SECONDS, needed), _MOST_SECONDS)
        return cls(started + seconds)

    @property
    def spent(self) -> bool:
        return time.perf_counter() >= self.deadline

    def share(self, fraction: float) -> Self:
        """A part of what is left. Whatever it does not use stays with the rest."""
        now = time.perf_counter()
        return type(self)(now + fraction * max(0.0, self.deadline - now))

    def extended(self, seconds: float) -> Self:
        return type(self)(self.deadline + seconds)
