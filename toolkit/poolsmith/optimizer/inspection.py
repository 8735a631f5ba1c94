"""`inspect`: every site, its share of the run time, and what would be done with it."""

import time
from dataclasses import asdict, dataclass
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import ModelSource, load_model, naming
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.kernel_names import kernels_by_site
from poolsmith.optimizer.screening import OVERLAPS, Screen
from poolsmith.optimizer.site_reports import SiteReport, site_reports
from poolsmith.optimizer.workload import Inputs, Progress, Ranges, Shapes, Workload
from poolsmith.rewrite import Patterns, Rewrite, Skips, default_rewrites, find_sites
from poolsmith.runtime.host import thread_warnings
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import RuntimeFailure

_NO_LIBRARY = "the native kernels are missing"
_LEAST_REST = 0.001


@dataclass(frozen=True)
class InspectResult:
    """The figures are None if the model was not run, and `notes` then says why."""

    sites: tuple[SiteReport, ...]
    run_ms: float | None = None
    """The sum of the profile's steps."""
    share: float | None = None
    """Of the run time, in all sites."""
    max_speedup: float | None = None
    """If the sites took no time at all."""
    expected_speedup: float | None = None
    """What profiles of the rewrites predict. Only `optimize` measures it."""
    shapes: dict[str, tuple[int, ...]] | None = None
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def inspect(
    model: ModelSource,
    *,
    inputs: Inputs = None,
    shapes: Shapes = None,
    ranges: Ranges = None,
    threads: int = 1,
    seed: int = 0,
    run: bool = True,
    budget: float | None = None,
    skip: Patterns = None,
    progress: Progress = lambda _: None,
) -> InspectResult:
    """The pooling and reduce sites of `model`. Unless `run`, onnxruntime never sees the model."""
    started = time.perf_counter()
    graph, skips = load_model(model, allow_absent_data=not run), Skips.of(skip)
    options = InputOptions(inputs, shapes, ranges, seed)
    with naming(model):
        skips.require_matches(graph)
        if not run:
            return _unmeasured(graph, options, skips, "it was not asked for")
        try:
            workload = Workload.of(graph, options, threads)
        except PoolsmithError as error:
            told = options.sources or shapes or ranges or threads < 1
            if told and not isinstance(error, RuntimeFailure):
                raise
            return _unmeasured(graph, options, skips, str(error))
        allowed = Budget.of(budget, started, [workload])
        return _measured(graph, workload, skips, allowed, progress)


def _unmeasured(model: ir.Model, options: InputOptions, skips: Skips, why: str) -> InspectResult:
    sites = skips.applied_to(find_sites(model))
    rewrites = default_rewrites(sites)
    kernels = kernels_by_site(model, sites, rewrites, options.shapes or {})
    note = f"The model was not run, so these are the rewrites of `convert`: {why}"
    reports = site_reports(sites, rewrites, lambda _: "only timing can tell", kernels=kernels)
    return InspectResult(reports, notes=(note,))


def _measured(
    model: ir.Model, workload: Workload, skips: Skips, budget: Budget, progress: Progress
) -> InspectResult:
    screen = Screen(model, [workload], skips, progress)
    best = screen.stock(budget.share(0.25))
    best = screen.native(best, budget) if has_library() else best

    def reason_against(rewrite: Rewrite) -> str:
        untried = _NO_LIBRARY if rewrite.native and not has_library() else OVERLAPS
        return screen.rejections.get(rewrite, untried)

    reports = site_reports(
        screen.sites,
        best.rewrites,
        reason_against,
        before=screen.source.profile,
        after=best,
        kernels=kernels_by_site(model, screen.sites, best.rewrites, workload.shapes),
    )
    share = sum(report.share or 0 for report in reports)
    # A rewrite can also save reorders and transposes, which belong to no site.
    most = max(1 / max(1 - share, _LEAST_REST), best.forecast)
    run_ms = 1000 * screen.source.profile.seconds
    notes = tuple(f"warning: {warning}" for warning in thread_warnings(workload.threads))
    return InspectResult(reports, run_ms, share, most, best.forecast, workload.shapes, notes)
