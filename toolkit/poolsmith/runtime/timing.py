"""Paired timing of whole models.

There are two kinds of noise. The machine's speed drifts, which taking turns cancels. And two
sessions of one model differ by a few percent for as long as they live, from where their memory
lands, which no number of runs removes. So one trial opens fresh sessions and yields one ratio,
and the spread comes from how the trials differ.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random
from statistics import median

import onnx_ir as ir

from poolsmith.runtime.sessions import Feed, explained, open_session
from poolsmith.runtime.statistics import Speedup

Runner = Callable[[], object]
Contender = Callable[[], Runner]
"""Opens a fresh session, and returns what runs it once."""

_TURN_SECONDS = 0.002
_TRIAL_SECONDS = 0.12
_SLOW_RUN_SECONDS = 1.0
_LEAST_TRIALS = 2


def contender(model: ir.Model, feed: Feed, *, threads: int, library: bool) -> Contender:
    """A model in onnxruntime at its default level."""

    def start() -> Runner:
        opened = open_session(model, library=library, threads=threads)
        return partial(opened.run, None, dict(feed))

    return start


@dataclass
class Race:
    """Times the same contenders in trial after trial."""

    contenders: Mapping[str, Contender]
    trials: list[dict[str, list[float]]] = field(default_factory=list)
    """For each trial and contender, the seconds of one run in each round."""

    def run(self, deadline: float, done: Callable[[], bool], most_trials: int) -> None:
        """Adds trials until `done`, or until the next would end after the deadline."""
        while len(self.trials) < most_trials:
            started = time.perf_counter()
            with explained("run the model"):
                self.trials.append(self._trial())
            out_of_time = 2 * time.perf_counter() - started > deadline
            if len(self.trials) >= _LEAST_TRIALS and (out_of_time or done()):
                return

    def seconds(self, name: str) -> float:
        return median(self.seconds_by_trial(name))

    def seconds_by_trial(self, name: str) -> list[float]:
        return [median(trial[name]) for trial in self.trials]

    def speedup(self, before: str, after: str) -> Speedup:
        return Speedup.from_trials(
            [
                median(a / b for a, b in zip(trial[before], trial[after], strict=True))
                for trial in self.trials
            ]
        )

    def _trial(self) -> dict[str, list[float]]:
        names = list(self.contenders)
        first = len(self.trials) % len(names)
        names = names[first:] + names[:first]  # The order of opening decides memory placement.
        runners = {name: self.contenders[name]() for name in names}
        warm = {name: _warm_up(runner) for name, runner in runners.items()}
        least_rounds = 1 if max(warm.values()) > _SLOW_RUN_SECONDS else 3
        rounds: dict[str, list[float]] = {name: [] for name in names}
        # A model finds the caches as the one before it left them, so that must vary too.
        Random(len(self.trials)).shuffle(names)
        end = time.perf_counter() + _TRIAL_SECONDS * len(names)
        while len(rounds[names[0]]) < least_rounds or time.perf_counter() < end:
            for name in names:
                rounds[name].append(_turn(runners[name], warm[name]))
        return rounds


def _warm_up(runner: Runner) -> float:
    """onnxruntime plans its memory on the first run, and allocates by that plan on the next.

    A long run hides that cost, so it is warmed only once.
    """
    first = _time(runner)
    return first if first > _TRIAL_SECONDS else _time(runner)


def _turn(runner: Runner, expected: float) -> float:
    """A short run is repeated, since its first finds the caches full of the other model."""
    repeats = 1 if expected > 2 * _TURN_SECONDS else max(3, int(_TURN_SECONDS / expected))
    return median(_time(runner) for _ in range(repeats))


def _time(runner: Runner) -> float:
    started = time.perf_counter()
    runner()
    return time.perf_counter() - started
