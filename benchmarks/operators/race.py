"""Times contestants in turns, so that the machine's drift falls on all alike."""

import sys
import time
from collections.abc import Callable, Mapping
from statistics import median

from benchmarks.operators.cases import Case
from benchmarks.operators.contestants import Entry

Seconds = dict[str, float]

_TURN_SECONDS = 0.003
_HOPELESS = 30  # A contestant this many times slower than the fastest gets one turn.
_SPIN_SECONDS = 0.06  # An idle thread pool spins, and would take a core from the next in turn.


def race(
    case: Case, makers: Mapping[str, Callable[[], Entry]], rounds: int, *, threaded: bool = False
) -> Seconds:
    """The median time of a run, with warm caches, for each contestant that gets the case right."""
    entries = {name: entry for name, make in makers.items() if (entry := _enter(case, name, make))}
    return take_turns(
        {name: entry.run for name, entry in entries.items()}, rounds, threaded=threaded
    )


def take_turns(
    runs: Mapping[str, Callable[[], object]], rounds: int, *, threaded: bool = False
) -> Seconds:
    turns: dict[str, list[float]] = {name: [] for name in runs}
    for round_number in range(rounds):
        for name, run in runs.items():
            if round_number and turns[name][0] > 0.02 + _HOPELESS * min(map(min, turns.values())):
                continue
            time.sleep(_SPIN_SECONDS * threaded)
            turns[name].append(_turn(run, _TURN_SECONDS * (5 if threaded else 1)))
    return {name: median(seconds) for name, seconds in turns.items()}


def _enter(case: Case, name: str, make: Callable[[], Entry]) -> Entry | None:
    try:
        entry = make()
        entry.run()
        if entry.outputs and not case.is_right(entry.outputs()):
            raise ValueError("wrong result")
    except Exception as error:  # Each peer refuses in its own way.
        if name.startswith("ours"):
            raise
        print(f"{case.name}: no {name}: {str(error).strip().splitlines()[0]}", file=sys.stderr)
        return None
    return entry


def _turn(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or (len(times) < 3 and times[0] < 0.02):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return median(times[1:] or times)
