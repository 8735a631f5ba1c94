"""Runs other people's passes in turn, and keeps those that are right and no slower."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.protos import serialize
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.comparison import compare, slowdown
from poolsmith.optimizer.workload import Progress, Workload
from poolsmith.rewrite import Pass
from poolsmith.runtime.statistics import Speedup
from poolsmith.verifier import VerifyResult

Verifier = Callable[[ir.Model, ir.Model], VerifyResult]

_SHARE_OF_BUDGET = 0.4


@dataclass(frozen=True)
class PassReport:
    name: str
    kept: bool
    reason: str | None = None
    """Why it was dropped."""
    speedup: Speedup | None = None
    """Over the model that it was given, if it came as far as timing."""

    @property
    def decision(self) -> str:
        return f"kept: verified, {self.speedup}" if self.kept else f"dropped: {self.reason}"


def try_passes(
    model: ir.Model,
    passes: Sequence[Pass],
    workloads: Sequence[Workload],
    verify: Verifier,
    budget: Budget,
    progress: Progress,
) -> tuple[ir.Model, tuple[PassReport, ...], Budget]:
    """The model after the passes that are kept, and what is left of the budget, which only
    their timing draws on."""
    reports = []
    for each in passes:
        progress(f"running {each.name}")
        started = time.perf_counter()
        try:
            try:
                result = _verified(model, each.apply(model), verify)
            finally:
                budget = budget.extended(time.perf_counter() - started)
            progress(f"timing {each.name}")
            sizes = compare(model, result, workloads, budget.share(_SHARE_OF_BUDGET / len(passes)))
        except PoolsmithError as error:
            reports.append(PassReport(each.name, False, str(error)))
            continue
        slower = slowdown(sizes)
        reports.append(PassReport(each.name, not slower, slower or None, sizes[0].speedup))
        model = model if slower else result
    return model, tuple(reports), budget


def _verified(model: ir.Model, result: ir.Model, verify: Verifier) -> ir.Model:
    if serialize(result) == serialize(model):
        raise PoolsmithError("it changes nothing")
    if not (verification := verify(model, result)).holds:
        raise PoolsmithError(f"it failed verification. {verification.summary}")
    return result
