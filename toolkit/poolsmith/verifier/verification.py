"""A whole verification, from two models to a verdict."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from poolsmith.graph import ModelSource, copy_model, infer_shapes, label_of, load_model
from poolsmith.graph.randomness import draws_random_numbers, pin_seeds
from poolsmith.operators import DOMAIN
from poolsmith.runtime.inputs import Feeds, InputOptions, InputSource, Skipped, accepted_samples
from poolsmith.runtime.inputs.values import Range
from poolsmith.verifier.compare import interface
from poolsmith.verifier.compare.outputs import named_outputs
from poolsmith.verifier.compare.tensors import DEFAULT_TOLERANCE, Tolerance
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.reproducer import smallest_pair, write_repro
from poolsmith.verifier.result import Mismatch, NodeInfo, Verdict, VerifyResult
from poolsmith.verifier.sample_check import Fault, SampleChecker

_PathLike = str | os.PathLike[str]


def verify(
    a: ModelSource,
    b: ModelSource,
    *,
    inputs: InputSource | Sequence[InputSource] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    ranges: Mapping[str, Range] | None = None,
    seed: int = 0,
    threads: int = 1,
    rtol: float | None = None,
    atol: float | None = None,
    libraries: Sequence[_PathLike] = (),
    save_repro: _PathLike | None = None,
    progress: Callable[[str], object] | None = None,
) -> VerifyResult:
    """Whether model `b` computes what model `a` does, and if not, where they first part.

    `inputs` replaces the generated samples; `shapes` and `ranges` narrow them, by input name.
    With `rtol` or `atol`, outputs are held to that tolerance and to nothing else.
    `libraries` are other custom-op libraries. `save_repro` is a folder for the smallest pair of
    models that shows a mismatch.
    """
    options, tolerance = InputOptions(inputs, shapes, ranges, seed), Tolerance(rtol, atol)
    return verify_graphs(
        load_model(a),
        load_model(b),
        options,
        threads=threads,
        tolerance=tolerance,
        libraries=libraries,
        save_repro=save_repro,
        progress=progress,
        names=(label_of(a), label_of(b)),
    )


def verify_graphs(
    a: ir.Model,
    b: ir.Model,
    options: InputOptions | None = None,
    *,
    threads: int = 1,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    libraries: Sequence[_PathLike] = (),
    save_repro: _PathLike | None = None,
    progress: Callable[[str], object] | None = None,
    names: tuple[str, str] = ("the source", "the result"),
) -> VerifyResult:
    """`verify` for loaded models, which are left as they are."""
    options = options or InputOptions()
    if mismatch := interface.incompatibility(a, b):
        return VerifyResult(Verdict.DIFFERENT, _differs(mismatch), False, *names, mismatch=mismatch)
    subject_a, subject_b = (
        ModelUnderTest(label, name, _prepared(model, inline=not libraries), threads, libraries)
        for label, name, model in zip("AB", names, (a, b), strict=True)
    )
    checker = SampleChecker(subject_a, subject_b, tolerance)
    samples: list[str] = []
    skipped: list[Skipped] = []
    set_aside: tuple[Fault, Feeds] | None = None
    found: tuple[Fault, Feeds] | None = None

    accepted = accepted_samples(checker.a.model, options, checker.run_a, skipped, also_fits=b)
    for sample, feeds, results in accepted:
        if progress:
            progress(f"verifying on {sample.label}")
        if not (fault := checker.examine(feeds, named_outputs(checker.a, results))):
            samples.append(sample.label)
            continue
        fault = replace(fault, mismatch=replace(fault.mismatch, sample=sample.label))
        if fault.needs_nan and not options.sources:
            # Most likely the root or the logarithm of a number that real inputs never give.
            skipped.append(Skipped(sample.label, f"it leads to NaN. {fault.mismatch.blame}"))
            set_aside = set_aside or (fault, feeds)
            continue
        samples.append(sample.label)
        found = fault, feeds
        break

    found = found or (None if samples else set_aside)
    mismatch = found[0].mismatch if found else interface.dropped_input(a, b)
    verdict, summary, holds = _judge(checker, mismatch, len(samples))
    notes = [*interface.fixed_sizes(a, b), *_notes(checker, verdict)]
    if found and save_repro is not None:
        notes.append(_save_repro(checker, *found, Path(save_repro)))
    return VerifyResult(
        verdict,
        summary,
        holds,
        *names,
        samples=tuple(samples),
        samples_traced=min(checker.looks, len(samples)),
        skipped=tuple(skipped),
        outputs=tuple(checker.outputs.checks.values()),
        steps=checker.traces.steps,
        sites=checker.sites.checks,
        mismatch=mismatch,
        notes=tuple(notes),
    )


def _prepared(model: ir.Model, *, inline: bool) -> ir.Model:
    """onnxruntime inlines local functions too, unless a library has kernels for them."""
    private = copy_model(model)
    if inline and any(function.domain != DOMAIN for function in model.functions.values()):
        try:
            InlinePass(lambda function: function.domain != DOMAIN)(private)
        except (ir.passes.PassError, ir.passes.PreconditionError, ValueError):
            private = copy_model(model)  # Each call is then compared as one node.
    pin_seeds(private)
    infer_shapes(private)
    return private


def _judge(
    checker: SampleChecker, mismatch: Mismatch | None, samples: int
) -> tuple[Verdict, str, bool]:
    """The verdict, a sentence on it, and whether B may replace A."""
    if mismatch:
        return Verdict.DIFFERENT, _differs(mismatch), False
    if checker.lost_to_chance:
        why = "the outputs differ, but they depend on random numbers, and no other node differs."
    elif checker.outputs.proves_nothing:
        why = f"{_uninformative(checker)}. Give real inputs with --inputs, or a --range."
    else:
        count = "the 1 sample" if samples == 1 else f"all {samples} samples"
        return Verdict.EQUAL, f"The models agree on {count}.", True
    holds = checker.traces.proves_changes and not checker.sites.unconfirmed
    return Verdict.INCONCLUSIVE, f"Nothing was proved: {why}", holds


def _differs(mismatch: Mismatch) -> str:
    if node := mismatch.node_b or mismatch.node_a:
        return f"The models differ, first at {node}."
    return f"The models differ: {mismatch.problem}."


def _uninformative(checker: SampleChecker) -> str:
    reasons = checker.outputs.uninformative()
    return "; ".join(f"output '{name}' is {reason}" for name, reason in reasons.items())


def _notes(checker: SampleChecker, verdict: Verdict) -> Iterator[str]:
    for tested in (checker.a, checker.b):
        if random := next(filter(draws_random_numbers, tested.nodes), None):
            yield (
                f"{tested.label} draws random numbers in {NodeInfo.of(random)}. "
                "Nodes without a seed were given the same one in both models."
            )
            break
    if verdict is Verdict.DIFFERENT:
        return
    if verdict is Verdict.EQUAL and (uninformative := _uninformative(checker)):
        yield f"Some outputs prove nothing: {uninformative}."
    if gap := checker.traces.gap:
        yield f"Only the outputs were compared in full: {gap}."
    yield from checker.notes
    yield from checker.sites.notes


def _save_repro(checker: SampleChecker, fault: Fault, feeds: Feeds, folder: Path) -> str:
    a, b = checker.a, checker.b
    if fault.value and (small := smallest_pair(checker.tracer, fault.value, feeds)):
        options = InputOptions(small[2])
        again = verify_graphs(
            *small[:2], options, tolerance=checker.tolerance, libraries=a.libraries
        )
        if again.verdict is Verdict.DIFFERENT:
            return write_repro(folder, *small)
    return write_repro(folder, a.model, b.model, feeds)
