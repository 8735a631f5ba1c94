"""How long measuring may take."""

import time
from dataclasses import dataclass
from typing import Self

from poolsmith.errors import PoolsmithError

_DEFAULT_SECONDS = 20.0
_DEFAULT_STARTS = 25


@dataclass(frozen=True)
class Budget:
    deadline: float
    """On the clock of `time.perf_counter`."""

    @classmethod
    def of(cls, seconds: float | None, started: float, start_seconds: float) -> Self:
        """The default grows for a model that is slow to open or to run."""
        if seconds is None:
            seconds = max(_DEFAULT_SECONDS, _DEFAULT_STARTS * start_seconds)
        if not seconds > 0:
            raise PoolsmithError(f"the budget must be a positive number of seconds, got {seconds}")
        return cls(started + seconds)

    @property
    def spent(self) -> bool:
        return time.perf_counter() >= self.deadline

    def share(self, fraction: float) -> Self:
        """A part of what is left. Whatever it does not use stays with the rest."""
        now = time.perf_counter()
        return type(self)(now + fraction * max(0.0, self.deadline - now))
