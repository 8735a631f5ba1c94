"""Decides between plans by timing whole models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import onnx_ir as ir

from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.plans import Plan
from poolsmith.optimizer.screening import LEAST_FALLBACK_SPEED
from poolsmith.optimizer.workload import Progress, Workload, calls_library
from poolsmith.rewrite import Rewrite
from poolsmith.runtime.statistics import Speedup
from poolsmith.runtime.timing import Race

_LEAST_GAIN = 1.01
"""Less is not worth changing a model for, nor can timing on an ordinary machine be sure of it."""
_VISIBLE_STEP = 1.05
_MOST_MILESTONES = 3
_MOST_TRIALS = 16
_LEAST_TRIALS = 3
_SOURCE, _STOCK, _NATIVE = "source", "stock", "native"
_NOT_CLEAR = "its gain on the whole model was not clear of the noise"


@dataclass(frozen=True)
class Choice:
    plan: Plan | None
    """None if the source stays as it is."""
    before: float
    """Seconds for one run of the source."""
    objections: Mapping[str, str]
    """Why `_STOCK` and `_NATIVE` did not win. Empty for one that met its conditions."""
    speedup: Speedup | None = None
    stock_speedup: Speedup | None = None
    fallback_speedup: Speedup | None = None

    def reason_against(self, rewrite: Rewrite) -> str:
        """For a rewrite that the profile favoured, but that is not in the plan."""
        return self.objections[_NATIVE if rewrite.native else _STOCK] or _NOT_CLEAR


@dataclass(frozen=True)
class PlanSelector:
    source: ir.Model
    plain: Plan
    """The source with none of our operators in it."""
    workload: Workload
    min_gain: float
    progress: Progress

    def choose(self, stock: Sequence[Plan], native: Sequence[Plan], budget: Budget) -> Choice:
        """Takes a finalist from each run of ever better plans, and times those two afresh.

        The timings that pick a winner flatter it, so they are never the ones that admit it.
        """
        stock = [plan for plan in stock if plan.forecast >= _LEAST_GAIN]
        to_beat = max(_LEAST_GAIN, 1 + self.min_gain / 2) * (stock[-1].forecast if stock else 1)
        native = [plan for plan in native if plan.forecast >= to_beat]
        finalists = {_STOCK: self.plain} if calls_library(self.source) else {}
        for name, plans, share in ((_STOCK, stock, 0.2), (_NATIVE, native, 0.35)):
            if plans:
                finalists[name] = self._finalist(plans, budget.share(share))

        if not finalists and budget.spent:
            return Choice(None, self.plain.profile.seconds, self._unpromising())

        self.progress("timing the whole model")
        contenders = {name: self.workload.contender(plan.model) for name, plan in finalists.items()}
        race = Race({_SOURCE: self.workload.contender(self.source), **contenders})
        doubtful = _NATIVE in finalists and not finalists[_NATIVE].falls_back_to_source
        deadline = budget.share(0.7 if doubtful else 1).deadline
        race.run(deadline, lambda: self._is_settled(race), _MOST_TRIALS)
        return self._decide(race, finalists, budget)

    @property
    def _native_gain(self) -> float:
        return max(_LEAST_GAIN, 1 + self.min_gain)

    def _finalist(self, plans: Sequence[Plan], budget: Budget) -> Plan:
        """Each group of changes must be a clear gain on the whole model, on top of those before."""
        milestones = _milestones(plans)
        if len(milestones) == 1 or budget.spent:
            return milestones[-1]
        self.progress(f"timing {len(milestones)} groups of rewrites")
        named = {str(index): plan for index, plan in enumerate(milestones)}
        race = Race({name: self.workload.contender(plan.model) for name, plan in named.items()})

        def is_settled() -> bool:
            return all(race.speedup(*pair).settles(_LEAST_GAIN) for pair in pairwise(named))

        race.run(budget.deadline, is_settled, _MOST_TRIALS)
        best, *challengers = named
        for name in challengers:
            best = name if race.speedup(best, name).exceeds(_LEAST_GAIN) else best
        return named[best]

    def _hurdles(self, race: Race, name: str) -> dict[str, float]:
        """The contenders that this one has to beat, and by how much."""
        if name == _STOCK:
            return {_SOURCE: _LEAST_GAIN}
        margin = self._native_gain
        if calls_library(self.source):
            return {_SOURCE: _LEAST_GAIN, _STOCK: margin}
        stock_counts = _STOCK in race.contenders and not self._objection(race, _STOCK)
        return {_SOURCE: margin} | ({_STOCK: margin} if stock_counts else {})

    def _is_settled(self, race: Race) -> bool:
        finalists = [name for name in race.contenders if name != _SOURCE]
        return (not finalists or len(race.trials) >= _LEAST_TRIALS) and all(
            race.speedup(rival, name).settles(margin)
            for name in finalists
            for rival, margin in self._hurdles(race, name).items()
        )

    def _objection(self, race: Race, name: str) -> str:
        """Why this finalist does not win. Empty if it does."""
        for rival, margin in self._hurdles(race, name).items():
            if (speedup := race.speedup(rival, name)).exceeds(margin):
                continue
            over = "over stock operators" if rival == _STOCK else "on the whole model"
            problem = f"under the least gain of {margin - 1:.0%}" if speedup.low > 1 else None
            return f"it measured {speedup} {over}, {problem or 'not a gain clear of the noise'}"
        return ""

    def _unpromising(self) -> dict[str, str]:
        return {
            name: f"the profile promises the whole model less than the least gain of {gain - 1:.0%}"
            for name, gain in ((_NATIVE, self._native_gain), (_STOCK, _LEAST_GAIN))
        }

    def _decide(self, race: Race, finalists: dict[str, Plan], budget: Budget) -> Choice:
        objections = self._unpromising() | {name: self._objection(race, name) for name in finalists}
        fallback = None
        if not objections[_NATIVE] and not finalists[_NATIVE].falls_back_to_source:
            fallback = self._fallback_speedup(finalists[_NATIVE], budget)
            if fallback.ratio < LEAST_FALLBACK_SPEED:
                objections[_NATIVE] = f"without the library, the model would run at {fallback}"
        winner = next((name for name, objection in objections.items() if not objection), None)
        return Choice(
            finalists[winner] if winner else None,
            race.seconds(_SOURCE),
            objections,
            race.speedup(_SOURCE, winner) if winner else None,
            race.speedup(_SOURCE, _STOCK) if not objections[_STOCK] else None,
            fallback if winner == _NATIVE else None,
        )

    def _fallback_speedup(self, plan: Plan, budget: Budget) -> Speedup:
        self.progress("timing the model without the library")
        models = {_SOURCE: self.plain.model, _NATIVE: plan.model}
        race = Race({name: self.workload.contender(m, library=False) for name, m in models.items()})

        def is_settled() -> bool:
            speedup = race.speedup(_SOURCE, _NATIVE)
            return not speedup.low < LEAST_FALLBACK_SPEED < speedup.high

        race.run(budget.deadline, is_settled, _MOST_TRIALS)
        return race.speedup(_SOURCE, _NATIVE)


def _milestones(plans: Sequence[Plan]) -> list[Plan]:
    """The last plan, and earlier ones that lie far enough apart for timing to tell."""
    kept = [plans[-1]]
    for plan in reversed(plans):
        if len(kept) < _MOST_MILESTONES and plan.forecast * _VISIBLE_STEP <= kept[0].forecast:
            kept.insert(0, plan)
    return kept
