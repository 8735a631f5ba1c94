import math
import random
import time
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolsmith.runtime.statistics import Speedup
from poolsmith.runtime.timing import Race
from tests.optimizer.machine import Machine


@pytest.fixture
def machine(monkeypatch):
    return Machine(session_noise=0.03).install(monkeypatch)


def race_of(machine, gain):
    return Race({"a": machine.runs_in(0.03 * gain), "b": machine.runs_in(0.03)})


def sequential_verdict(machine, gain):
    race = race_of(machine, gain)
    race.run(math.inf, lambda: len(race.trials) > 2 and race.speedup("a", "b").settles(1.02), 16)
    return race.speedup("a", "b").exceeds(1.02)


def test_the_interval_covers_the_truth_although_sessions_differ(machine):
    covered = 0
    for _ in range(200):
        race = race_of(machine, 1.1)
        race.run(math.inf, lambda: False, 5)
        speedup = race.speedup("a", "b")
        covered += speedup.low < 1.1 < speedup.high
    assert 180 <= covered < 200
    assert machine.sessions == 200 * 5 * 2


def test_stopping_early_rarely_invents_a_gain_or_misses_one(machine):
    assert sum(sequential_verdict(machine, 1.0) for _ in range(200)) <= 8
    assert sum(sequential_verdict(machine, 1.08) for _ in range(200)) >= 190


def test_no_model_always_follows_the_one_that_empties_the_caches(machine):
    runs = ["nothing"]

    def run(name):
        machine.now += 0.033 if runs[-1] == "large" else 0.03
        runs.append(name)

    race = Race({name: lambda name=name: lambda: run(name) for name in ("a", "b", "large")})
    race.run(math.inf, lambda: False, 16)
    assert race.speedup("a", "b").low < 1 < race.speedup("a", "b").high


@pytest.mark.parametrize(("before", "after"), [(0.3, 0.2), (0.6, 0.3), (3.0, 2.0)])
def test_the_runs_that_allocate_are_not_timed(machine, before, after):
    def allocating(seconds):
        def start():
            page_faults = iter([0.5, 0.5])

            def run():
                machine.now += seconds + next(page_faults, 0)

            return run

        return start

    race = Race({"a": allocating(before), "b": allocating(after)})
    race.run(math.inf, lambda: True, 2)
    assert (race.seconds("a"), race.seconds("b")) == pytest.approx((before, after))
    assert race.speedup("a", "b").ratio == pytest.approx(before / after)


def test_a_race_ends_by_its_deadline_but_takes_two_trials(machine):
    race = race_of(machine, 1)
    race.run(3.0, lambda: False, 100)
    assert 2.5 < machine.now <= 3.1
    late = race_of(machine, 1)
    late.run(0.0, lambda: False, 100)
    assert len(late.trials) == 2


@settings(derandomize=True)
@given(st.lists(st.floats(0.1, 10), min_size=2, max_size=30))
def test_swapping_the_models_inverts_the_interval(ratios):
    forward, backward = Speedup.from_trials(ratios), Speedup.from_trials([1 / r for r in ratios])
    assert forward.low < forward.ratio < forward.high
    assert forward.low * backward.high == pytest.approx(1)


def test_in_pairs_no_more_than_two_sessions_are_open(machine):
    alive, most = weakref.WeakSet(), []

    def tracked(seconds):
        def start():
            alive.add(runner := machine.runs_in(seconds)())
            most.append(len(alive))
            return runner

        return start

    race = Race({"a": tracked(0.06), "b": tracked(0.03), "c": tracked(0.01)}, in_pairs=True)
    race.run(math.inf, lambda: False, 12)
    assert max(most) == 2
    assert race.speedup("b", "c").ratio == pytest.approx(3, rel=0.05)
    assert race.seconds("c") == pytest.approx(0.01, rel=0.05)


def test_in_lockstep_models_meet_the_same_random_work(machine):
    def drawing(speed):
        def start():
            lengths = random.Random(0)

            def run():
                machine.now += lengths.uniform(0.001, 0.01) / speed

            return run

        return start

    race = Race({"a": drawing(1), "b": drawing(3)}, lockstep=True)
    race.run(math.inf, lambda: False, 3)
    assert race.speedup("a", "b").ratio == pytest.approx(3)


def test_the_thread_clock_leaves_out_time_that_others_take(machine, monkeypatch):
    stolen = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: machine.now - stolen[0])

    def interrupted():
        machine.now += 0.05
        stolen[0] += 0.04

    race = Race({"a": lambda: interrupted}, thread_clock=True)
    race.run(math.inf, lambda: True, 2)
    assert race.seconds("a") == pytest.approx(0.01)
