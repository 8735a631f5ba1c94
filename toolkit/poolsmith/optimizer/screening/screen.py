"""Profiles all groups that fit together at once, drops the losers, and goes on with the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.screening.candidates import Candidate, Gain, credited, origins_of
from poolsmith.optimizer.screening.forecast import Difference, Forecast
from poolsmith.optimizer.screening.groups import Group, groups_of, joining, remaining
from poolsmith.optimizer.workload import Progress, Workload
from poolsmith.rewrite import Rewrite, Skips, find_sites, lower_opset, with_sites_inlined
from poolsmith.runtime.profile import Profile, origin_of
from poolsmith.runtime.wording import counted, shapes_text

LEAST_FALLBACK_SPEED = 0.97
"""Without the library, a written model must run at this share of its source's speed."""
OVERLAPS = "another rewrite takes nodes that it needs"

_LEAST_SHARE = 0.002
_LEAST_SAVED = 0.0002
_LEAST_LOCAL_SAVING = 0.05
_WORTH_TIMING = 1.02
_LEAST_SPEED_ELSEWHERE = 0.99
_BLOCKED = "onnxruntime runs it in its blocked layout"


class Screen:
    """The sites of one model, the candidates that improve on it, and why rewrites were dropped."""

    def __init__(
        self,
        model: ir.Model,
        workloads: Sequence[Workload],
        skips: Skips,
        progress: Progress,
        *,
        reserve: float = 0,
    ) -> None:
        """Rewrites must gain on the first workload, and do no harm on the others.

        Once a candidate is worth timing, the share `reserve` of each budget is left unspent.
        """
        self._workload, *self._others = workloads
        self._skips, self._progress, self._reserve = skips, progress, reserve
        opened = with_sites_inlined(model)  # So that a profile and a site name a node alike.
        self._adopt(opened)
        progress(f"profiling {counted(len(self.sites), 'site')}")
        self.source = self._start = Candidate(model, self._workload.profile(opened))
        self.rejections: dict[Rewrite, str] = {}
        self._source_profiles = cache(lambda index: self._others[index].profile(opened))

    def stock(self, budget: Budget) -> Candidate:
        """The best candidate that needs no library."""
        if not budget.spent and self._skips.allows_lowering(self._base):
            self._start = self._in_older_opset() or self.source
        return self._safe_at_other_sizes(self._climb(self._start, budget, native=False))

    def native(self, start: Candidate, budget: Budget) -> Candidate:
        """The best candidate that builds on `start` with our operators, or else `start`."""
        best = self._climb(start, budget, native=True)
        best = self._safe_at_other_sizes(self._safe_without_library(best)) if best.native else best
        return best if best.native else start

    def _adopt(self, base: ir.Model) -> None:
        self._base = base
        self._known = {origin_of(node) for node in base.graph.all_nodes()}
        self.offered = find_sites(base)
        self.sites = self._skips.applied_to(self.offered)

    @property
    def _average_pools(self) -> set[str]:
        return {origin_of(site.node) for site in self.sites if site.op == "AveragePool"}

    def _in_older_opset(self) -> Candidate | None:
        if (lowered := lower_opset(self._base)) is None:
            return None
        self._progress("trying an older opset")
        try:
            profile = self._workload.profile(lowered)
        except PoolsmithError:
            return None
        forecast = Difference.between(self.source.profile, profile, self._average_pools).whole
        if forecast.speedup < _WORTH_TIMING:
            return None
        self._adopt(lowered)
        return Candidate(lowered, profile, saved_by_opset=forecast.saved)

    def _climb(self, start: Candidate, budget: Budget, *, native: bool) -> Candidate:
        offered = (each for site in self.sites for each in site.rewrites if each.native == native)
        pending = groups_of(offered, start.profile)
        best, hurried, most = start, budget.share(1 - self._reserve), len(pending)
        # Those of a batch that had losers too are kept once a profile without the losers agrees.
        winners: dict[Group, float] = {}
        while True:
            allowed = hurried if best.forecast > _WORTH_TIMING * start.forecast else budget
            fresh = self._batch(best, pending, list(winners), allowed)[:most]
            if not (batch := [*winners, *fresh]):
                return best
            try:
                profile, forecasts = self._try(best, batch)
            except PoolsmithError as failure:
                if len(fresh) > 1:  # Smaller batches show whose fault it is.
                    most = len(fresh) // 2
                    continue
                self._reject(
                    (r for group in fresh or winners for r in group.rewrites), str(failure)
                )
                pending, winners = remaining(pending, fresh), winners if fresh else {}
                continue
            pending = remaining(pending, fresh)
            winners = self._winners(best, forecasts, winners)
            if len(winners) == len(batch):
                best, winners = self._with_winners(best, profile, forecasts), {}

    def _batch(
        self, best: Candidate, pending: Iterable[Group], winners: list[Group], budget: Budget
    ) -> list[Group]:
        """Groups that are left out get a reason, which a later round may overturn."""
        batch: list[Group] = []
        for group in pending:
            part = joining(group, winners + batch, best.rewrites)
            if part and (reason := self._hopeless(best, part, budget)):
                self._reject(part.rewrites, reason)
            elif part:
                batch.append(part)
        return batch

    def _hopeless(self, best: Candidate, group: Group, budget: Budget) -> str | None:
        """A reason against the group that takes no new session to find."""
        profile, touched = best.profile, group.touched
        freed = touched - origins_of(group.rewrites)
        if self._start.profile.seconds_in(freed) > profile.seconds_in(touched):
            return OVERLAPS
        if not profile.steps_from(touched):
            return "onnxruntime fuses it into another node, or never runs it"
        if profile.seconds_in(touched | group.kin) < _LEAST_SHARE * profile.seconds:
            return f"it takes under {_LEAST_SHARE:.1%} of the run time"
        return "the budget ran out before it was tried" if budget.spent else None

    def _try(self, best: Candidate, batch: list[Group]) -> tuple[Profile, dict[Group, Forecast]]:
        rewrites = tuple(rewrite for group in batch for rewrite in group.rewrites)
        self._progress(f"trying {counted(len(rewrites), 'rewrite')}")
        profile = self._profile(best.with_gains([*best.gains, Gain(rewrites, 0)]), self._workload)
        causes = [group.touched for group in batch]
        difference = Difference.between(best.profile, profile, set().union(*causes))
        return profile, dict(zip(batch, difference.by_cause(self._base, causes), strict=True))

    def _profile(self, candidate: Candidate, workload: Workload, library: bool = True) -> Profile:
        profile = workload.profile(candidate.model, library=library)
        return credited(profile, candidate.model, self._known)

    def _winners(
        self, best: Candidate, forecasts: Mapping[Group, Forecast], earlier: Mapping[Group, float]
    ) -> dict[Group, float]:
        """The groups that gain, each with the seconds that it saved in all its profiles.

        An earlier winner needs only to stay ahead, or noise would wear them down round by round.
        """
        winners = {}
        for group, forecast in forecasts.items():
            saved = earlier.get(group, 0) + forecast.before - forecast.after
            own = best.profile.seconds_in(group.touched)
            least = max(_LEAST_LOCAL_SAVING * own, _LEAST_SAVED * forecast.total)
            if saved > (0 if group in earlier else least):
                winners[group] = saved
            else:
                self._reject(group.rewrites, _no_gain(forecast))
        return winners

    def _with_winners(
        self, best: Candidate, profile: Profile, forecasts: dict[Group, Forecast]
    ) -> Candidate:
        gains = [Gain(group.rewrites, f.saved / best.forecast) for group, f in forecasts.items()]
        for rewrite in (rewrite for gain in gains for rewrite in gain.rewrites):
            self.rejections.pop(rewrite, None)
        gains.sort(key=lambda gain: -gain.saved)
        return replace(best, profile=profile, gains=(*best.gains, *gains))

    def _safe_without_library(self, candidate: Candidate) -> Candidate:
        try:
            bare = self._profile(candidate, self._workload, library=False)
        except PoolsmithError as failure:
            return self._without(candidate, candidate.gains, f"without the library, {failure}")
        if bare.work == self.source.profile.work:
            return candidate
        respelled = origins_of(rewrite for rewrite in candidate.rewrites if not rewrite.native)
        return self._no_slower(
            replace(candidate, falls_back_to_source=False),
            Difference.between(self.source.profile, bare, self._changed(candidate, respelled)),
            LEAST_FALLBACK_SPEED,
            "without the library",
        )

    def _safe_at_other_sizes(self, candidate: Candidate) -> Candidate:
        for index, workload in enumerate(self._others):
            if not candidate.gains:
                break
            where = f"at {shapes_text(workload.shapes)}"
            self._progress(f"profiling {where}")
            try:
                profile = self._profile(candidate, workload)
            except PoolsmithError as failure:
                return self._without(candidate, candidate.gains, f"{where}, {failure}")
            touched = self._changed(candidate, origins_of(candidate.rewrites))
            difference = Difference.between(self._source_profiles(index), profile, touched)
            candidate = self._no_slower(candidate, difference, _LEAST_SPEED_ELSEWHERE, where)
        return candidate

    def _changed(self, candidate: Candidate, rewritten: set[str]) -> set[str]:
        return rewritten | self._average_pools if candidate.lowered else rewritten

    def _no_slower(
        self, candidate: Candidate, difference: Difference, least: float, where: str
    ) -> Candidate:
        """Drops the groups that lose the most, until the others run at `least` times the speed."""
        gains, saved = candidate.gains, difference.whole.saved
        causes = [origins_of(set(gain.rewrites) & set(candidate.rewrites)) for gain in gains]
        forecasts = zip(gains, difference.by_cause(self._base, causes), strict=True)
        for gain, forecast in sorted(forecasts, key=lambda pair: pair[1].saved):
            if 1 / (1 - saved) >= least or forecast.saved >= 0:
                break
            reason = f"{where}, the model would run at {1 / (1 - saved):.2f}x"
            candidate, saved = self._without(candidate, [gain], reason), saved - forecast.saved
        return candidate

    def _without(self, candidate: Candidate, gains: Sequence[Gain], reason: str) -> Candidate:
        self._reject((rewrite for gain in gains for rewrite in gain.rewrites), reason)
        return candidate.with_gains(gain for gain in candidate.gains if gain not in gains)

    def _reject(self, rewrites: Iterable[Rewrite], reason: str) -> None:
        for rewrite in rewrites:
            steps = self.source.profile.steps_from(origins_of([rewrite]))
            blocked = any(step.blocked for step in steps)
            self.rejections[rewrite] = f"{_BLOCKED}; {reason}" if blocked else reason


def _no_gain(forecast: Forecast) -> str:
    added = " and ".join(counted(count, kind) for kind, count in forecast.added.items())
    effect = f"adds {added}" if added else "gains nothing"
    return f"the rewrite {effect} (the model would run at {forecast.speedup:.2f}x)"
