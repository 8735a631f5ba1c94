"""`optimize`: measure, keep the rewrites that win, verify."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import (
    ModelSource,
    copy_model,
    load_model,
    naming,
    require_writable,
    save_model,
    to_proto,
)
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.screening import Screen
from poolsmith.optimizer.selection import Choice, PlanSelector
from poolsmith.optimizer.site_reports import SiteReport, site_reports
from poolsmith.optimizer.workload import Inputs, Progress, Ranges, Shapes, Workload, calls_library
from poolsmith.rewrite import Rewrite, convert_graph, find_sites
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.statistics import Speedup
from poolsmith.verifier import VerifyResult, verify_graphs

DEFAULT_MIN_GAIN = 0.02


@dataclass(frozen=True)
class OptimizeResult:
    changed: bool
    needs_library: bool
    """Whether the speed-up depends on the library. The model runs without it either way."""
    before_ms: float
    after_ms: float
    speedup: Speedup | None
    """None if the graph is unchanged."""
    stock_speedup: Speedup | None
    """That of the best plan in stock operators alone, if it was a gain."""
    fallback_speedup: Speedup | None
    """Without the library. Measured only if onnxruntime then runs other steps than the source's."""
    sites: tuple[SiteReport, ...]
    verification: VerifyResult | None
    """None if the graph is unchanged."""
    shapes: dict[str, tuple[int, ...]]
    threads: int
    seconds: float
    _graph: ir.Model = field(repr=False)

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The result, with all its weights in memory."""
        return to_proto(self._graph)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the result. External weights are streamed, not loaded."""
        save_model(self._graph, path)

    def to_dict(self) -> dict[str, Any]:
        document = {k: v for k, v in vars(self).items() if k not in ("_graph", "model")}
        speedups = {k: asdict(v) for k, v in document.items() if isinstance(v, Speedup)}
        verification = None if self.verification is None else self.verification.to_dict()
        sites = [asdict(site) for site in self.sites]
        return document | speedups | {"sites": sites, "verification": verification}


class UnverifiedError(PoolsmithError):
    """The faster model was not shown to compute what its source does, so nothing was written."""

    def __init__(self, result: OptimizeResult, verification: VerifyResult) -> None:
        super().__init__(f"the result failed verification. {verification.summary}")
        self.result = result
        self.verification = verification


def optimize(
    model: ModelSource,
    output: str | os.PathLike[str] | None = None,
    *,
    inputs: Inputs = None,
    shapes: Shapes = None,
    ranges: Ranges = None,
    threads: int = 1,
    seed: int = 0,
    stock_only: bool = False,
    min_gain: float = DEFAULT_MIN_GAIN,
    budget: float | None = None,
    progress: Progress = lambda _: None,
) -> OptimizeResult:
    """The fastest form of `model` that was measured and verified. It is saved to `output`, if any.

    Our operators must beat the best stock form by `min_gain`, a fraction. `budget` is the seconds
    that measuring may take; verification comes on top. Raises `UnverifiedError` rather than
    return a model that differs from its source.
    """
    started = time.perf_counter()
    if not min_gain >= 0:
        raise PoolsmithError(f"the least gain cannot be negative, got {min_gain}")
    if output is not None:
        require_writable(output)
    source = load_model(model)
    options = InputOptions(inputs, shapes, ranges, seed)
    with naming(model):
        # A model that has been optimised is tuned afresh, and has to beat its present self.
        plain = convert_graph(source, "stock") if calls_library(source) else source
        baseline = plain if stock_only else source
        workload = Workload.of(baseline, options, threads)
        allowed = Budget.of(budget, started, workload)

        screen = Screen(plain, workload, progress, reserve=0.4)
        stock = screen.stock_plans(allowed.share(0.8 if stock_only else 0.25))
        best_stock = stock[-1] if stock else screen.source
        native = [] if stock_only else screen.native_plans(best_stock, allowed.share(0.8))
        selector = PlanSelector(baseline, screen.source, workload, min_gain, progress)
        choice = selector.choose(stock, native, allowed)

        chosen = choice.plan.model if choice.plan else baseline
        verification = None
        if chosen is not source:
            verification = verify_graphs(
                source, chosen, options, threads=threads, progress=progress
            )

    result = OptimizeResult(
        changed=chosen is not source,
        needs_library=calls_library(chosen),
        before_ms=1000 * choice.before,
        after_ms=1000 * choice.before / (choice.speedup.ratio if choice.speedup else 1),
        speedup=choice.speedup,
        stock_speedup=choice.stock_speedup,
        fallback_speedup=choice.fallback_speedup,
        sites=_reports(screen, choice, baseline, _reasons(screen, choice, stock_only)),
        verification=verification,
        shapes=workload.shapes,
        threads=threads,
        seconds=time.perf_counter() - started,
        _graph=_stamped(chosen, workload),
    )
    if verification is not None and not verification.holds:
        raise UnverifiedError(result, verification)
    if output is not None:
        result.save(output)
    return result


def _reasons(screen: Screen, choice: Choice, stock_only: bool) -> Callable[[Rewrite], str]:
    def reason_against(rewrite: Rewrite) -> str:
        if rewrite.native and stock_only:
            return "only stock operators were asked for"
        return screen.rejections.get(rewrite) or choice.reason_against(rewrite)

    return reason_against


def _reports(
    screen: Screen, choice: Choice, baseline: ir.Model, reason_against: Callable[[Rewrite], str]
) -> tuple[SiteReport, ...]:
    if choice.plan is None and calls_library(baseline):
        return site_reports(find_sites(baseline), (), lambda _: "nothing tried was faster")
    applied = choice.plan.rewrites if choice.plan else ()
    before = screen.source.profile
    return site_reports(screen.sites, applied, reason_against, before=before, plan=choice.plan)


def _stamped(model: ir.Model, workload: Workload) -> ir.Model:
    stamped = copy_model(model)
    stamped.metadata_props.update(
        {
            "poolsmith.version": version("poolsmith"),
            "poolsmith.shapes": json.dumps(workload.shapes),
            "poolsmith.threads": str(workload.threads),
        }
    )
    return stamped
