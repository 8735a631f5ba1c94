"""From a source to the fastest form of it: passes, then screening, then selection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from poolsmith.graph import all_nodes
from poolsmith.operators import DOMAIN
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.comparison import compare, slowdown
from poolsmith.optimizer.pass_trials import PassReport, Verifier, try_passes
from poolsmith.optimizer.screening import Screen
from poolsmith.optimizer.selection import Choice, Selector
from poolsmith.optimizer.site_reports import SiteReport, site_reports
from poolsmith.optimizer.workload import Progress, Workload, calls_library
from poolsmith.rewrite import Pass, Plan, Rewrite, Skips, convert_graph, find_sites, recipes_of
from poolsmith.runtime.library import has_library


@dataclass(frozen=True)
class Tuned:
    model: ir.Model
    """The source itself if nothing changes."""
    plan: Plan
    choice: Choice
    sites: tuple[SiteReport, ...]
    passes: tuple[PassReport, ...]


@dataclass(frozen=True)
class Tuner:
    workloads: Sequence[Workload]
    passes: Sequence[Pass]
    skips: Skips
    stock_only: bool
    min_gain: float
    verify: Verifier
    progress: Progress

    def tune(self, source: ir.Model, budget: Budget) -> Tuned:
        # A model that has been optimised is tuned afresh, and has to beat its present self.
        is_optimized = any(node.domain == DOMAIN for node in all_nodes(source))
        plain = convert_graph(source, "stock") if is_optimized else source
        rival = plain if self.stock_only else source
        passed, passes, budget = try_passes(
            plain, self.passes, self.workloads, self.verify, budget, self.progress
        )
        baseline = rival if passed is plain else passed
        screen, choice = self._choose(passed, baseline, budget.share(1 if passed is plain else 0.8))
        model = choice.winner.model if choice.winner else baseline
        if passed is not plain:
            self.progress("timing the result against the source")
            choice = replace(choice, sizes=compare(rival, model, self.workloads, budget))
            if slower := slowdown(choice.sizes):
                reason = f"with all changes together, {slower}"
                model, choice = rival, choice.overruled(reason)
                passes = tuple(replace(p, kept=False, reason=p.reason or reason) for p in passes)

        winner = choice.winner
        plan = Plan(
            to_stock=model is not source and plain is not source,
            passes=tuple(report.name for report in passes if report.kept),
            lower_opset=winner is not None and winner.lowered,
            rewrites=recipes_of(winner.rewrites if winner else (), screen.offered),
        )
        return Tuned(model, plan, choice, self._site_reports(model, screen, choice), passes)

    def _choose(self, plain: ir.Model, baseline: ir.Model, budget: Budget) -> tuple[Screen, Choice]:
        screen = Screen(plain, self.workloads, self.skips, self.progress, reserve=0.5)
        if self._no_native:
            stock = native = screen.stock(budget.share(0.8))
        else:
            stock = screen.stock(budget.share(0.25))
            native = screen.native(stock, budget.share(0.7))
        selector = Selector(baseline, screen.source, self.workloads, self.min_gain, self.progress)
        return screen, selector.choose(stock, native, budget)

    @property
    def _no_native(self) -> str | None:
        """Why our operators are not tried."""
        if self.stock_only:
            return "only stock operators were asked for"
        return None if has_library() else "the native kernels are missing"

    def _site_reports(
        self, model: ir.Model, screen: Screen, choice: Choice
    ) -> tuple[SiteReport, ...]:
        if choice.winner is None and calls_library(model):
            return site_reports(find_sites(model), (), lambda _: "nothing tried was faster")

        def reason_against(rewrite: Rewrite) -> str:
            barred = self._no_native if rewrite.native else None
            return barred or screen.rejections.get(rewrite) or choice.reason_against(rewrite)

        applied = choice.winner.rewrites if choice.winner else ()
        before = screen.source.profile
        return site_reports(
            screen.sites, applied, reason_against, before=before, after=choice.winner
        )
