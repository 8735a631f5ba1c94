"""Decides between candidates by timing whole models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import onnx_ir as ir

from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.comparison import MOST_TRIALS, SizeReport, can_report, compare, slowdown
from poolsmith.optimizer.screening import LEAST_FALLBACK_SPEED, Candidate
from poolsmith.optimizer.workload import Progress, Workload, calls_library
from poolsmith.rewrite import Rewrite
from poolsmith.runtime.statistics import Speedup
from poolsmith.runtime.timing import Race

_LEAST_GAIN = 1.01
"""Less is not worth changing a model for, nor can timing on an ordinary machine be sure of it."""
_LARGE_GAIN = 1.25
"""Beyond the error of a profile."""
_VISIBLE_STEP = 1.05
_MOST_MILESTONES = 3
_SOURCE, _STOCK, _NATIVE = "source", "stock", "native"
_NOT_KEPT = "the whole model was faster without it"

Finalists = Mapping[str, Candidate]


@dataclass(frozen=True)
class Choice:
    winner: Candidate | None
    """None if the source stays as it is."""
    sizes: Sequence[SizeReport]
    objections: Mapping[str, str]
    """Why `_STOCK` and `_NATIVE` did not win. Empty for one that met its conditions."""
    stock_speedup: Speedup | None = None
    fallback_speedup: Speedup | None = None
    warnings: tuple[str, ...] = ()
    had_slow_fallback: bool = False
    """Whether `_NATIVE` lost by its speed without the library."""

    def reason_against(self, rewrite: Rewrite) -> str:
        """For a rewrite that the profile favoured, but that is not in the winner."""
        return self.objections[_NATIVE if rewrite.native else _STOCK] or _NOT_KEPT

    def overruled(self, reason: str) -> "Choice":
        sizes = [replace(size, after_ms=size.before_ms, speedup=None) for size in self.sizes]
        return Choice(None, sizes, dict.fromkeys(self.objections, reason))


@dataclass(frozen=True)
class _Hurdle:
    """A rival that a finalist has to beat."""

    rival: str
    least: float
    measured: Speedup
    forecast: float

    @property
    def is_cleared(self) -> bool:
        """A timing that is too noisy to decide alone may still bear the profile out."""
        if self.measured.exceeds(self.least):
            return True
        borne_out = self.least <= self.forecast <= self.measured.high**2
        if not (borne_out and self.is_undecided):
            return False
        return self.forecast >= _LARGE_GAIN or self.measured.leans_over(self.least)

    @property
    def is_undecided(self) -> bool:
        return self.measured.is_unsure_of(self.least)

    def __str__(self) -> str:
        over = "over stock operators" if self.rival == _STOCK else "on the whole model"
        return f"it measured {self.measured} {over}"


@dataclass(frozen=True)
class Selector:
    source: ir.Model
    plain: Candidate
    """The source with none of our operators in it."""
    workloads: Sequence[Workload]
    min_gain: float
    progress: Progress

    def choose(self, stock: Candidate, native: Candidate, budget: Budget) -> Choice:
        """Times the best candidate of each kind against the source."""
        finalists = {_STOCK: self.plain} if calls_library(self.source) else {}
        if stock.forecast >= _LEAST_GAIN:
            finalists[_STOCK] = stock
        to_beat = max(_LEAST_GAIN, 1 + self.min_gain / 2) * stock.forecast
        if native.native and native.forecast >= to_beat:
            finalists[_NATIVE] = native
        if not finalists and budget.spent:
            times = [self.plain.profile.seconds, *(w.run_seconds for w in self.workloads[1:])]
            return Choice(
                None, list(map(SizeReport.of, self.workloads, times)), self._unpromising()
            )

        later_races = len(self.workloads) - 1 + (not native.falls_back_to_source)
        main = budget.share(2 / (2 + later_races))
        race = self._final(finalists, main)
        trimmed = {
            name: self._best_part(finalist, main.share(0.4))
            for name, finalist in finalists.items()
            if self._disappoints(race, finalists, name)
        }
        if any(finalists[name] is not trimmed[name] for name in trimmed):
            # The timings that pick a winner flatter it, so they are never the ones that admit it.
            finalists |= trimmed
            race = self._final(finalists, main)
        choice = self._decide(race, finalists, budget)
        if choice.had_slow_fallback and not budget.spent:
            rest = self._without_slowest_body(finalists[_NATIVE])
            return self.choose(stock, rest, budget) if rest else choice
        return choice

    def _without_slowest_body(self, finalist: Candidate) -> Candidate | None:
        """One slow body must not cost the model all its other gains."""

        def seconds_in_new_steps(candidate: Candidate) -> float:
            steps = self.workloads[0].profile(candidate.model, library=False).steps
            return sum(step.seconds for step in steps if step.work not in self.plain.profile.work)

        gains = finalist.gains
        parts = [finalist.with_gains((*gains[:i], *gains[i + 1 :])) for i in range(len(gains))]
        return min((p for p in parts if p.native), key=seconds_in_new_steps, default=None)

    @property
    def _native_gain(self) -> float:
        return max(_LEAST_GAIN, 1 + self.min_gain)

    def _race(self, models: Mapping[str, ir.Model], *, library: bool = True) -> Race:
        first = self.workloads[0]
        return first.race({name: first.contender(m, library=library) for name, m in models.items()})

    def _final(self, finalists: Finalists, budget: Budget) -> Race:
        self.progress("timing the whole model")
        race = self._race({_SOURCE: self.source} | {n: c.model for n, c in finalists.items()})

        def is_settled() -> bool:
            return all(
                hurdle.measured.settles(hurdle.least)
                and can_report(hurdle.measured, len(race.trials))
                for name in finalists
                for hurdle in self._hurdles(race, finalists, name)
            )

        race.run(budget.deadline, is_settled, MOST_TRIALS)
        return race

    def _disappoints(self, race: Race, finalists: Finalists, name: str) -> bool:
        """Whether it clearly gains far less than forecast, so that some group of it may lose."""
        hurdles = self._hurdles(race, finalists, name)
        return any(each.measured.high < each.forecast**0.7 for each in hurdles if each.forecast > 1)

    def _best_part(self, finalist: Candidate, budget: Budget) -> Candidate:
        """The finalist, unless it is clearly faster without its smaller gains."""
        milestones = _milestones(finalist)
        if len(milestones) == 1 or budget.spent:
            return finalist
        self.progress(f"timing {len(milestones)} groups of rewrites")
        named = {str(index): candidate for index, candidate in enumerate(milestones)}
        race = self._race({name: candidate.model for name, candidate in named.items()})

        def is_settled() -> bool:
            return all(race.speedup(*pair).settles(_LEAST_GAIN) for pair in pairwise(named))

        race.run(budget.deadline, is_settled, MOST_TRIALS)
        best, *challengers = named
        for name in challengers:
            best = name if race.speedup(best, name).exceeds(_LEAST_GAIN) else best
        return named[best]

    def _hurdles(self, race: Race, finalists: Finalists, name: str) -> list[_Hurdle]:
        is_tuned = calls_library(self.source)
        least = {_SOURCE: _LEAST_GAIN if name == _STOCK or is_tuned else self._native_gain}
        is_rival = name == _NATIVE and _STOCK in finalists
        if is_rival and (is_tuned or not self._objection(race, finalists, _STOCK)):
            least[_STOCK] = self._native_gain

        def forecast(rival: str) -> float:
            if rival == _SOURCE:  # No profile was taken of a source that has our operators.
                return 1 if is_tuned else finalists[name].forecast
            return finalists[name].forecast / finalists[rival].forecast

        return [_Hurdle(r, gain, race.speedup(r, name), forecast(r)) for r, gain in least.items()]

    def _objection(self, race: Race, finalists: Finalists, name: str) -> str:
        """Why this finalist does not win. Empty if it does."""
        for hurdle in self._hurdles(race, finalists, name):
            if hurdle.is_cleared:
                continue
            if hurdle.measured.low > 1:
                return f"{hurdle}, under the least gain of {hurdle.least - 1:.0%}"
            return f"{hurdle}, not a gain clear of the noise"
        return ""

    def _unpromising(self) -> dict[str, str]:
        return {
            name: f"the profile promises the whole model less than the least gain of {gain - 1:.0%}"
            for name, gain in ((_NATIVE, self._native_gain), (_STOCK, _LEAST_GAIN))
        }

    def _decide(self, race: Race, finalists: Finalists, budget: Budget) -> Choice:
        objections = self._unpromising()
        objections |= {name: self._objection(race, finalists, name) for name in finalists}
        warnings = self._noise_warnings(race, finalists)
        fallback, is_slow = None, False
        if not objections[_NATIVE] and not finalists[_NATIVE].falls_back_to_source:
            fallback = self._fallback_speedup(
                finalists[_NATIVE], budget.share(1 / len(self.workloads))
            )
            if is_slow := fallback.ratio < LEAST_FALLBACK_SPEED:
                objections[_NATIVE] = f"without the library, the model would run at {fallback}"
        first, *others = self.workloads
        for name in (name for name in (_NATIVE, _STOCK) if not objections[name]):
            sizes = compare(self.source, finalists[name].model, others, budget)
            objections[name] = slowdown(sizes)
            if not objections[name]:
                tuned = SizeReport.of(first, race.seconds(_SOURCE), race.speedup(_SOURCE, name))
                stock = None if objections[_STOCK] else race.speedup(_SOURCE, _STOCK)
                fallback = fallback if name == _NATIVE else None
                return Choice(
                    finalists[name], [tuned, *sizes], objections, stock, fallback, warnings, is_slow
                )
        sizes = [SizeReport.of(first, race.seconds(_SOURCE))]
        sizes += compare(self.source, None, others, budget)
        return Choice(None, sizes, objections, warnings=warnings, had_slow_fallback=is_slow)

    def _noise_warnings(self, race: Race, finalists: Finalists) -> tuple[str, ...]:
        for name in reversed(list(finalists)):
            for hurdle in self._hurdles(race, finalists, name):
                if hurdle.is_undecided and hurdle.forecast >= hurdle.least:
                    outcome = "kept on the profile's word" if hurdle.is_cleared else "passed over"
                    return (
                        f"the machine was too noisy to decide: the profile predicts "
                        f"{hurdle.forecast:.2f}x and {hurdle}, so the gain was {outcome}. "
                        "A quieter machine or a larger --budget would tell.",
                    )
            if not self._objection(race, finalists, name):
                break
        return ()

    def _fallback_speedup(self, finalist: Candidate, budget: Budget) -> Speedup:
        self.progress("timing the model without the library")
        race = self._race({_SOURCE: self.plain.model, _NATIVE: finalist.model}, library=False)

        def is_settled() -> bool:
            speedup = race.speedup(_SOURCE, _NATIVE)
            return not speedup.low < LEAST_FALLBACK_SPEED < speedup.high

        race.run(budget.deadline, is_settled, MOST_TRIALS)
        return race.speedup(_SOURCE, _NATIVE)


def _milestones(finalist: Candidate) -> list[Candidate]:
    """The finalist, and ever shorter runs of its gains that lie far enough apart to time."""
    kept = [finalist]
    for count in reversed(range(len(finalist.gains))):
        part = finalist.with_gains(finalist.gains[:count])
        is_apart = part.forecast > 1 and part.forecast * _VISIBLE_STEP <= kept[-1].forecast
        if len(kept) < _MOST_MILESTONES and is_apart and part.native == finalist.native:
            kept.append(part)
    return kept
