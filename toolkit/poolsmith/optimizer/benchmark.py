"""`bench`: the time of one model, or of two in pairs."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from poolsmith.graph import ModelSource, label_of, load_model, naming
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.settings import Settings
from poolsmith.optimizer.workload import Workload, calls_library, runs_natively
from poolsmith.runtime.host import thread_warnings
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import CPU, require_provider
from poolsmith.runtime.statistics import Speedup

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
    provider: str = CPU


@dataclass(frozen=True)
class BenchResult:
    a: Timing
    b: Timing | None
    speedup: Speedup | None
    """Of B over A."""
    trials: int
    shapes: dict[str, tuple[int, ...]]
    threads: int
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def bench_models(
    a: ModelSource, b: ModelSource | None, settings: Settings, *, library: bool, provider: str
) -> BenchResult:
    started, threads = time.perf_counter(), settings.threads
    require_provider(provider)
    sources = {"a": a} if b is None else {"a": a, "b": b}
    providers = {"a": provider} if b is None else {"a": CPU, "b": provider}
    models = {name: load_model(source) for name, source in sources.items()}
    with naming(a):
        workload = Workload.of(models["a"], settings.samples[0], threads)
    if b is not None:
        with naming(b):
            Workload.of(models["b"], InputOptions(workload.feed), threads)
    # Our kernels would pull their nodes off another provider.
    native = {n: library and providers[n] == CPU and runs_natively(m) for n, m in models.items()}
    contenders = {
        name: workload.contender(model, library=native[name], provider=providers[name])
        for name, model in models.items()
    }
    race = workload.race(contenders, provider=provider)
    race.run(Budget.of(settings.budget, started, [workload]).deadline, lambda: False, _TRIALS)

    def timing(name: str) -> Timing:
        times = race.seconds_by_trial(name)
        median, low, high = (1000 * each for each in (race.seconds(name), min(times), max(times)))
        return Timing(label_of(sources[name]), native[name], median, low, high, providers[name])

    second, speedup = (None, None) if b is None else (timing("b"), race.speedup("a", "b"))
    warnings = thread_warnings(threads)
    if library and not has_library() and any(map(calls_library, models.values())):
        warnings += ("the native kernels are missing, so our operators ran on their stock bodies",)
    trials = len(race.trials)
    return BenchResult(timing("a"), second, speedup, trials, workload.shapes, threads, warnings)
