"""`bench`: the time of one model, or of two in pairs."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from poolsmith.graph import ModelSource, label_of, load_model, naming
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.workload import Inputs, Ranges, Shapes, Workload, calls_library
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.statistics import Speedup
from poolsmith.runtime.timing import Race

_TRIALS = 8


@dataclass(frozen=True)
class Timing:
    model: str
    library: bool
    """Whether it ran on our kernels."""
    median_ms: float
    low_ms: float
    """The fastest session's median."""
    high_ms: float


@dataclass(frozen=True)
class BenchResult:
    a: Timing
    b: Timing | None
    speedup: Speedup | None
    """Of B over A."""
    trials: int
    shapes: dict[str, tuple[int, ...]]
    threads: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def bench(
    a: ModelSource,
    b: ModelSource | None = None,
    *,
    inputs: Inputs = None,
    shapes: Shapes = None,
    ranges: Ranges = None,
    threads: int = 1,
    seed: int = 0,
    library: bool = True,
    budget: float | None = None,
) -> BenchResult:
    """Times `a`, in turns with `b` if there is one. Unless `library`, stock bodies stand in."""
    started = time.perf_counter()
    sources = {"a": a} if b is None else {"a": a, "b": b}
    models = {name: load_model(source) for name, source in sources.items()}
    with naming(a):
        workload = Workload.of(models["a"], InputOptions(inputs, shapes, ranges, seed), threads)
    if b is not None:
        with naming(b):
            Workload.of(models["b"], InputOptions(workload.feed), threads)
    race = Race({name: workload.contender(m, library=library) for name, m in models.items()})
    race.run(Budget.of(budget, started, workload).deadline, lambda: False, _TRIALS)

    def timing(name: str) -> Timing:
        times = race.seconds_by_trial(name)
        median, low, high = (1000 * each for each in (race.seconds(name), min(times), max(times)))
        native = library and calls_library(models[name])
        return Timing(label_of(sources[name]), native, median, low, high)

    second, speedup = (None, None) if b is None else (timing("b"), race.speedup("a", "b"))
    return BenchResult(timing("a"), second, speedup, len(race.trials), workload.shapes, threads)
