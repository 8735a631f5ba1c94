"""Finds the rewrites that are worth timing, by profiling each group on top of those kept so far."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import onnx_ir as ir

from poolsmith.graph import copy_model
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.forecast import Forecast
from poolsmith.optimizer.plans import Plan, credited, origins_of
from poolsmith.optimizer.workload import Progress, Workload
from poolsmith.rewrite import Rewrite, apply_rewrites, find_sites, lower_opset, without_overlaps
from poolsmith.rewrite.engine.functions import inline_functions_with_sites
from poolsmith.runtime.profile import Profile, origin_of
from poolsmith.runtime.sessions import RuntimeFailure

LEAST_FALLBACK_SPEED = 0.97
"""Without the library, a written model must run at this share of its source's speed."""

_LEAST_SHARE = 0.002
_LEAST_LOCAL_GAIN = 1.1
_WORTH_TIMING = 1.02
_BLOCKED = "onnxruntime runs it in its blocked layout"


class Screen:
    """The sites of one model, the plans that improve on it, and why other rewrites were dropped."""

    def __init__(
        self, model: ir.Model, workload: Workload, progress: Progress, *, reserve: float = 0
    ) -> None:
        """Once a plan is worth timing, the share `reserve` of each budget is left unspent."""
        self._reserve = reserve
        self._workload = workload
        self._progress = progress
        opened = copy_model(model)
        inline_functions_with_sites(opened)  # So that a profile and a site name a node alike.
        self.sites = find_sites(opened)
        progress(f"profiling {len(self.sites)} sites")
        self.source = Plan(model, workload.profile(opened))
        self.rejections: dict[Rewrite, str] = {}
        self._base = opened
        self._known = {origin_of(node) for node in opened.graph.all_nodes()}

    def stock_plans(self, budget: Budget) -> list[Plan]:
        """Ever better plans that need no library."""
        lowered = None if budget.spent else self._lower_opset()
        plans = [lowered] if lowered else []
        return plans + self._climb(lowered or self.source, budget, native=False)

    def native_plans(self, start: Plan, budget: Budget) -> list[Plan]:
        """Ever better plans that build on `start` with our operators."""
        return self._climb(start, budget, native=True)

    def _lower_opset(self) -> Plan | None:
        if (lowered := lower_opset(self._base)) is None:
            return None
        self._progress("trying an older opset")
        known = self._known | {origin_of(node) for node in lowered.graph.all_nodes()}
        try:
            profile = self._workload.profile(lowered)
        except RuntimeFailure:
            return None
        pools = {origin_of(site.node) for site in self.sites if site.op == "AveragePool"}
        forecast = Forecast.between(self.source.profile, profile, pools)
        if forecast.speedup < _WORTH_TIMING:
            return None
        self._base, self._known, self.sites = lowered, known, find_sites(lowered)
        return Plan(lowered, profile, forecast=forecast.speedup, lowered=True)

    def _climb(self, start: Plan, budget: Budget, *, native: bool) -> list[Plan]:
        plans, hurried = [start], budget.share(1 - self._reserve)
        offered = (each for site in self.sites for each in site.rewrites if each.native == native)
        for group in _groups(offered, start.profile):
            # Rewrites that fit beside those kept go first. The others must beat what they oust.
            fitting = set(without_overlaps([*plans[-1].rewrites, *group]))
            for fits in (True, False):
                part = [rewrite for rewrite in group if (rewrite in fitting) == fits]
                allowed = hurried if plans[-1].forecast > _WORTH_TIMING * start.forecast else budget
                if part and (better := self._attempt(plans[-1], without_overlaps(part), allowed)):
                    plans.append(better)
        return plans[1:]

    def _attempt(self, plan: Plan, group: Sequence[Rewrite], budget: Budget) -> Plan | None:
        outcome = _hopeless(plan, group, budget) or self._judge(plan, group, prune=True)
        if isinstance(outcome, Plan):
            return outcome
        blocked = any(step.blocked for step in self.source.profile.steps_from(origins_of(group)))
        for rewrite in group:
            self.rejections.setdefault(rewrite, f"{_BLOCKED}; {outcome}" if blocked else outcome)
        return None

    def _judge(self, plan: Plan, group: Sequence[Rewrite], *, prune: bool) -> Plan | str:
        """The plan with `group` in it, less the members that lose, or the reason against that."""
        self._progress(f"trying {group[0].operator or group[0].rule} ({len(group)}x)")
        rewrites, touched = _joined(plan, group)
        model = apply_rewrites(self._base, rewrites)
        try:
            profile = credited(self._workload.profile(model), model, self._known)
        except RuntimeFailure as failure:
            return str(failure)
        forecast = Forecast.between(plan.profile, profile, touched)

        winners = [each for each in group if _wins_alone(each, plan.profile, profile, forecast)]
        if prune and 0 < len(winners) < len(group):
            for rewrite in set(group).difference(winners):
                self.rejections[rewrite] = "the rewrite is no faster at this shape"
            return self._judge(plan, winners, prune=False)
        saved = forecast.before - forecast.after
        replaced = plan.profile.seconds_in(touched)
        if saved < max((1 - 1 / _LEAST_LOCAL_GAIN) * replaced, _LEAST_SHARE / 2 * forecast.total):
            return _no_gain(forecast)
        better = Plan(model, profile, rewrites, plan.forecast * forecast.speedup, plan.lowered)
        return self._with_fallback(better) if group[0].native else better

    def _with_fallback(self, plan: Plan) -> Plan | str:
        try:
            bare = self._workload.profile(plan.model, library=False)
        except RuntimeFailure as failure:
            return f"without the library, {failure}"
        if bare.work == self.source.profile.work:
            return plan
        speed = Forecast.between(self.source.profile, bare, origins_of(plan.rewrites)).speedup
        if speed < LEAST_FALLBACK_SPEED and not plan.lowered:
            return f"without the library, the model would run at {speed:.2f}x"
        return replace(plan, falls_back_to_source=False)


def _groups(rewrites: Iterable[Rewrite], profile: Profile) -> list[list[Rewrite]]:
    """Rewrites that do the same to nodes that onnxruntime runs alike, the costliest first."""
    groups: dict[Hashable, list[Rewrite]] = defaultdict(list)
    for rewrite in rewrites:
        runs_as = frozenset(
            (step.op, step.blocked) for step in profile.steps_from(origins_of([rewrite]))
        )
        window = [rewrite.attributes.get(name) for name in ("kernel_shape", "strides", "axes")]
        groups[rewrite.rule, rewrite.operator, str(window), runs_as].append(rewrite)
    return sorted(groups.values(), key=lambda group: -profile.seconds_in(origins_of(group)))


def _joined(plan: Plan, group: Sequence[Rewrite]) -> tuple[tuple[Rewrite, ...], set[str]]:
    """The group with the rewrites that it does not oust, and the nodes that this changes."""
    rewrites = tuple(without_overlaps([*group, *plan.rewrites]))
    return rewrites, origins_of({*plan.rewrites} ^ {*rewrites})


def _hopeless(plan: Plan, group: Sequence[Rewrite], budget: Budget) -> str | None:
    """A reason against the group that takes no new session to find."""
    _, touched = _joined(plan, group)
    if not plan.profile.steps_from(touched):
        return "onnxruntime fuses it into another node, or never runs it"
    if plan.profile.seconds_in(touched) < _LEAST_SHARE * plan.profile.seconds:
        return f"it takes under {_LEAST_SHARE:.1%} of the run time"
    return "the budget ran out before it was tried" if budget.spent else None


def _wins_alone(rewrite: Rewrite, before: Profile, after: Profile, forecast: Forecast) -> bool:
    origins = origins_of([rewrite])
    return after.seconds_in(origins) * forecast.drift <= before.seconds_in(origins)


def _no_gain(forecast: Forecast) -> str:
    if not forecast.added:
        return f"the rewrite gains nothing (the model would run at {forecast.speedup:.2f}x)"
    added = " and ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in forecast.added.items())
    return f"the rewrite adds {added} (the model would run at {forecast.speedup:.2f}x)"
