"""`inspect`: every site, its share of the run time, and what would be done with it."""

import time
from dataclasses import asdict, dataclass
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.kernel_names import kernels_by_site
from poolsmith.optimizer.screening import Candidate, Screen
from poolsmith.optimizer.settings import Settings
from poolsmith.optimizer.site_reports import SiteReport, site_reports
from poolsmith.optimizer.workload import Workload
from poolsmith.rewrite import default_rewrites, find_sites
from poolsmith.runtime.host import thread_warnings
from poolsmith.runtime.sessions import RuntimeFailure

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
    scalars: str = ""
    """The generated scalars and lengths, as text."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def inspect_model(model: ir.Model, settings: Settings, *, run: bool) -> InspectResult:
    started, (options,) = time.perf_counter(), settings.samples
    if not run:
        return _unmeasured(model, settings, "it was not asked for")
    try:
        workload = Workload.of(model, options, settings.threads)
    except PoolsmithError as error:
        is_told = options.sources or options.shapes or options.ranges or settings.threads < 1
        if is_told and not isinstance(error, RuntimeFailure):
            raise
        return _unmeasured(model, settings, str(error))
    return _measured(model, workload, settings, Budget.of(settings.budget, started, [workload]))


def _unmeasured(model: ir.Model, settings: Settings, why: str) -> InspectResult:
    sites = settings.skips.applied_to(find_sites(model))
    rewrites = default_rewrites(sites)
    kernels = kernels_by_site(model, sites, rewrites, settings.samples[0].shapes or {})
    note = f"The model was not run, so these are the rewrites of `convert`: {why}"
    reports = site_reports(sites, rewrites, lambda _: "only timing can tell", kernels=kernels)
    return InspectResult(reports, notes=(note,))


def _measured(
    model: ir.Model, workload: Workload, settings: Settings, budget: Budget
) -> InspectResult:
    settings.progress("profiling the model")
    screen = Screen(Candidate.of(model, workload), workload, settings)
    best = screen.native(screen.stock(budget.share(0.25)), budget)
    reports = site_reports(
        screen.sites,
        best.rewrites,
        screen.reason_against,
        before=screen.source.profile,
        after=best,
        kernels=kernels_by_site(model, screen.sites, best.rewrites, workload.shapes),
    )
    share = sum(report.share or 0 for report in reports)
    # A rewrite can also save reorders and transposes, which belong to no site.
    most = max(1 / max(1 - share, _LEAST_REST), best.forecast)
    run_ms = 1000 * screen.source.profile.seconds
    notes = tuple(f"warning: {warning}" for warning in thread_warnings(workload.threads))
    return InspectResult(
        reports, run_ms, share, most, best.forecast, workload.shapes, notes, workload.scalars
    )
