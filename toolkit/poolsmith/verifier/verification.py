"""A whole verification, from loaded models to a verdict."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import InputOptions, Sources
from poolsmith.runtime.inputs.files import recorded_with, stored_samples
from poolsmith.runtime.sessions import CPU
from poolsmith.verifier.checks.checker import Checker
from poolsmith.verifier.checks.lower_precision import LowerPrecision
from poolsmith.verifier.checks.one_model import AgainstReference, Optimizations
from poolsmith.verifier.checks.same_function import SameFunction
from poolsmith.verifier.checks.sampling import (
    Outcome,
    Progress,
    check_samples,
    result_of,
    summary_of,
)
from poolsmith.verifier.compare import interface
from poolsmith.verifier.compare.measures import NO_LIMITS, Limits
from poolsmith.verifier.compare.outputs import Criteria
from poolsmith.verifier.compare.references import Reference, calls_of, recordings
from poolsmith.verifier.compare.tensors import DEFAULT_TOLERANCE, Tolerance
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision import lower_precision, runnable_copy
from poolsmith.verifier.precision_result import Precision
from poolsmith.verifier.preparation import named_like, prepared
from poolsmith.verifier.reproducer import smallest_pair, write_repro
from poolsmith.verifier.result import Verdict, VerifyResult

_PathLike = str | os.PathLike[str]


def verify_graphs(
    a: ir.Model,
    b: ir.Model,
    options: InputOptions | None = None,
    *,
    threads: int = 1,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    limits: Limits = NO_LIMITS,
    precision: Precision | None = None,
    provider: str = CPU,
    by_position: bool = False,
    all_layers: bool = False,
    libraries: Sequence[_PathLike] = (),
    save_repro: _PathLike | None = None,
    progress: Progress | None = None,
    names: tuple[str, str] = ("the source", "the result"),
) -> VerifyResult:
    """`verify` for two loaded models, which are left as they are."""
    options = options or InputOptions()
    b = named_like(a, b) if by_position else b
    b = runnable_copy(a, b) if precision else b
    if mismatch := interface.incompatibility(a, b):
        hints = (*interface.position_hint(a, b), *(() if precision else _precision_hint(a, b)))
        summary = summary_of(mismatch)
        return VerifyResult(
            Verdict.DIFFERENT, summary, False, *names, mismatch=mismatch, notes=hints
        )

    copies, notes = prepared([a, b], inline=not libraries)
    tested_a = ModelUnderTest("A", names[0], copies[0], threads, libraries)
    tested_b = ModelUnderTest("B", names[1], copies[1], threads, libraries, provider)
    criteria = Criteria(tolerance, limits)
    checker = (
        LowerPrecision(tested_a, tested_b, criteria, precision, generated=not options.sources)
        if precision
        else SameFunction(tested_a, tested_b, criteria)
    )
    outcome = check_samples(checker, options, progress, also_fits=b)
    result = result_of(checker, outcome, names, interface.dropped_input(a, b))

    notes = [*interface.fixed_sizes(a, b), *notes, *result.notes, *interface.other_opsets(a, b)]
    if provider != CPU:
        notes.append(f"A ran on the CPU, and B on {provider}.")
    if result.mismatch and not precision:
        notes += _precision_hint(a, b)
    if outcome.fault and all_layers:
        result = replace(result, layers=tuple(checker.differing_layers(outcome.feeds)))
    if outcome.fault and save_repro is not None:
        flags = _flags(criteria, precision, provider)
        notes.append(f"{_save_repro(checker, outcome, Path(save_repro))}{flags}")
    return replace(result, notes=tuple(notes))


def verify_graph(
    model: ir.Model,
    options: InputOptions,
    *,
    expected: Sources = None,
    reference: Callable[..., Any] | None = None,
    threads: int = 1,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    limits: Limits = NO_LIMITS,
    provider: str = CPU,
    by_position: bool = False,
    libraries: Sequence[_PathLike] = (),
    save_repro: _PathLike | None = None,
    progress: Progress | None = None,
    name: str = "the model",
) -> VerifyResult:
    """`verify` for one loaded model, which is left as it is."""
    recorded = stored_samples(expected, "output") or recorded_with(options.sources)
    source = (
        calls_of(reference) if reference else recorded and recordings(options.sources, recorded)
    )
    if not source and provider != CPU:
        return verify_graphs(
            model,
            model,
            options,
            threads=threads,
            tolerance=tolerance,
            limits=limits,
            provider=provider,
            libraries=libraries,
            save_repro=save_repro,
            progress=progress,
            names=(name, name),
        )
    (copy,), notes = prepared([model], inline=not libraries)
    if source and notes:
        raise PoolsmithError(f"{name} draws random numbers, so that no reference can match it")
    tested = ModelUnderTest("A", name, copy, threads, libraries, provider)
    criteria = Criteria(tolerance, limits)
    checker: Checker
    if source:
        outside = Reference(source, list(copy.graph.outputs), by_position=by_position)
        checker, names = AgainstReference(tested, criteria, outside), ("the reference", name)
    else:
        checker = Optimizations(tested, criteria)
        names = f"{name}, with optimisations off", f"{name}, with optimisations on"
    outcome = check_samples(checker, options, progress)
    result = result_of(checker, outcome, names)
    notes += result.notes
    if outcome.fault and save_repro is not None:
        notes.append(write_repro(Path(save_repro), [copy], outcome.feeds))
    return replace(result, notes=tuple(notes))


def _precision_hint(a: ir.Model, b: ir.Model) -> list[str]:
    if not (found := lower_precision(a, b)):
        return []
    return [f"B uses {found}. If it is meant to be such a copy of A, add --precision {found}."]


def _flags(criteria: Criteria, precision: Precision | None, provider: str) -> str:
    """Those that the verdict depends on."""
    given = {
        "precision": precision,
        "provider": None if provider == CPU else provider,
        "rtol": criteria.tolerance.rtol,
        "atol": criteria.tolerance.atol,
        "min-cosine": criteria.limits.cosine,
        "min-snr": criteria.limits.snr_db,
        "min-top1": criteria.limits.top1,
    }
    return "".join(f" --{flag} {value}" for flag, value in given.items() if value is not None)


def _save_repro(checker: SameFunction | LowerPrecision, outcome: Outcome, folder: Path) -> str:
    a, b, criteria = checker.a, checker.b, checker.outputs.criteria
    value = outcome.fault and outcome.fault.value
    if isinstance(checker, SameFunction) and value:
        small = smallest_pair(checker.tracer, value, outcome.feeds)
        again = small and verify_graphs(
            *small[:2],
            InputOptions(small[2]),
            tolerance=criteria.tolerance,
            limits=replace(criteria.limits, top1=None),
            provider=b.provider,
            libraries=a.libraries,
        )
        if small and again is not None and again.verdict is Verdict.DIFFERENT:
            return write_repro(folder, small[:2], small[2])
    return write_repro(folder, [a.model, b.model], outcome.feeds)
