"""What the user asks of `optimize`, `inspect` or `bench`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from poolsmith.errors import PoolsmithError
from poolsmith.optimizer.workload import Progress
from poolsmith.rewrite import Pass, Skips
from poolsmith.runtime.inputs import InputOptions
from poolsmith.verifier.compare.measures import Limits

DEFAULT_MIN_GAIN = 0.02


@dataclass(frozen=True)
class Settings:
    samples: Sequence[InputOptions]
    """One for each set of shapes. The model is tuned on the first."""
    threads: int = 1
    budget: float | None = None
    """The seconds that measuring may take."""
    progress: Progress = lambda _: None
    skips: Skips = field(default_factory=Skips)
    passes: Sequence[Pass] = ()
    stock_only: bool = False
    min_gain: float = DEFAULT_MIN_GAIN
    """What our operators must add to the best stock form, as a fraction."""
    require_speedup: float | None = None
    precision: str | None = None
    limits: Limits = field(default_factory=Limits)
    outputs: Sequence[str] = ()
    """Those that the limits are on. By default, all."""
    all_cores: bool = False
    """Whether the result must also be no slower on onnxruntime's default number of threads."""

    def __post_init__(self) -> None:
        if not (self.budget is None or self.budget > 0):
            raise PoolsmithError(
                f"the budget must be a positive number of seconds, got {self.budget}"
            )
        if not self.min_gain >= 0:
            raise PoolsmithError(f"the least gain cannot be negative, got {self.min_gain}")
        if not (self.require_speedup is None or 0 < self.require_speedup < math.inf):
            raise PoolsmithError(
                f"the required speed-up is a ratio such as 1.2, got {self.require_speedup}"
            )
        if self.precision is not None:
            self._require_limit_and_samples()
        elif self.limits or self.outputs:
            raise PoolsmithError("a limit on the outputs needs --precision int8")

    def _require_limit_and_samples(self) -> None:
        if self.precision != "int8":
            raise PoolsmithError(f"the precision can be int8, not '{self.precision}'")
        if not self.limits:
            raise PoolsmithError("--precision needs a limit: --min-cosine, --min-snr or --min-top1")
        if len(self.samples[0].sources) < 2:
            raise PoolsmithError(
                "--precision needs real samples, some to choose with and some to check with: give "
                "--inputs a folder with one file for each, 2 at the least and better 30 or more"
            )
