"""`optimize`: measure, keep the rewrites that win, verify, write."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import (
    ModelSource,
    label_of,
    load_model,
    naming,
    require_safe_outputs,
    write_atomically,
)
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.results import OptimizeResult, TooSlowError, UnverifiedError
from poolsmith.optimizer.summary import page_of
from poolsmith.optimizer.tuning import Tuner
from poolsmith.optimizer.workload import Inputs, Progress, Ranges, Shapes, Workload, calls_library
from poolsmith.rewrite import (
    FilePath,
    Passes,
    Patterns,
    Result,
    Skips,
    file_for,
    load_passes,
    stamped,
)
from poolsmith.runtime import host
from poolsmith.runtime.inputs import InputOptions, input_files
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import ort
from poolsmith.verifier import VerifyResult, verify_graphs

DEFAULT_MIN_GAIN = 0.02

_NO_LIBRARY = (
    "the native kernels are missing, so only stock rewrites were tried: to get them, "
    "install a poolsmith wheel, or install a C++ compiler and then poolsmith again"
)


def optimize(
    model: ModelSource,
    output: FilePath | None = None,
    *,
    inputs: Inputs = None,
    shapes: Shapes | Sequence[Shapes] = None,
    ranges: Ranges = None,
    threads: int = 1,
    seed: int = 0,
    stock_only: bool = False,
    min_gain: float = DEFAULT_MIN_GAIN,
    budget: float | None = None,
    passes: Passes = None,
    skip: Patterns = None,
    require_speedup: float | None = None,
    save_plan: FilePath | None = None,
    report: FilePath | None = None,
    progress: Progress = lambda _: None,
) -> OptimizeResult:
    """The fastest form of `model` that was measured and verified. It is saved to `output`, if any.

    It is tuned on the first of `inputs` or `shapes`, and is no slower on the others. Our operators
    must beat the best stock form by `min_gain`, a fraction. `budget` is the seconds that measuring
    may take; verification comes on top. `passes` are other rewrites to try first, and `skip` holds
    rules' names and globs over nodes' names. Raises `UnverifiedError` rather than return a model
    that differs from its source, and `TooSlowError` below `require_speedup`.
    """
    started = time.perf_counter()
    _check_thresholds(min_gain, require_speedup)
    shape_sets = (shapes or [None]) if isinstance(shapes, Sequence) else [shapes]
    option_sets = [InputOptions(inputs, each, ranges, seed) for each in shape_sets]
    given, skips = load_passes(passes), Skips.of(skip)
    require_safe_outputs(
        models=[model],
        reads=[*input_files(inputs), *(each.file for each in given)],
        output=file_for(output),
        writes=[save_plan, report],
    )
    source = load_model(model)
    verify = partial(_verify, option_sets=option_sets, threads=threads, progress=progress)
    with naming(model):
        skips.require_matches(source)
        workloads = list(Workload.at_each_size(source, option_sets, threads))
        tuner = Tuner(workloads, given, skips, stock_only, min_gain, verify, progress)
        tuned = tuner.tune(source, Budget.of(budget, started, workloads))
        changed = tuned.model is not source
        verification = verify(source, tuned.model) if changed else None

    plan = replace(tuned.plan, tuned_on=_conditions(workloads))
    choice, first = tuned.choice, tuned.choice.sizes[0]
    missing = () if stock_only or has_library() else (_NO_LIBRARY,)
    result = OptimizeResult(
        changed=changed,
        needs_library=calls_library(tuned.model),
        before_ms=first.before_ms,
        after_ms=first.after_ms,
        speedup=first.speedup,
        stock_speedup=choice.stock_speedup,
        fallback_speedup=choice.fallback_speedup,
        sites=tuned.sites,
        verification=verification,
        shapes=first.shapes,
        threads=threads,
        seconds=time.perf_counter() - started,
        sizes=tuple(choice.sizes),
        passes=tuned.passes,
        plan=plan,
        warnings=(*missing, *host.thread_warnings(threads), *choice.warnings),
        _result=Result(stamped(tuned.model, plan)) if changed else Result.unchanged(source, model),
    )
    failed = verification is not None and not verification.holds
    if not failed and require_speedup and first.before_ms < require_speedup * first.after_ms:
        raise TooSlowError(result, require_speedup)
    if report is not None:
        write_atomically(report, page_of(result, label_of(model)))
    if verification is not None and failed:
        raise UnverifiedError(result, verification)
    if output is not None:
        result.save(output)
    if save_plan is not None:
        plan.save(save_plan)
    return result


def _check_thresholds(min_gain: float, require_speedup: float | None) -> None:
    if not min_gain >= 0:
        raise PoolsmithError(f"the least gain cannot be negative, got {min_gain}")
    if require_speedup is not None and not 0 < require_speedup < math.inf:
        raise PoolsmithError(f"the required speed-up is a ratio such as 1.2, got {require_speedup}")


def _verify(
    a: ir.Model, b: ir.Model, option_sets: Sequence[InputOptions], threads: int, progress: Progress
) -> VerifyResult:
    """The first verification that fails, or else that of the first shapes."""
    results = []
    for options in option_sets:
        results.append(verify_graphs(a, b, options, threads=threads, progress=progress))
        if not results[-1].holds:
            return results[-1]
    return results[0]


def _conditions(workloads: Sequence[Workload]) -> dict[str, Any]:
    first, *others = workloads
    return {
        "version": version("poolsmith"),
        "onnxruntime": ort.__version__,
        "cpu": host.cpu_name(),
        "instruction_set": host.instruction_set(),
        "threads": first.threads,
        "shapes": first.shapes,
        **({"other_shapes": [each.shapes for each in others]} if others else {}),
    }
