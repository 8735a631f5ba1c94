"""Takes a checker through all samples, to a verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds, InputOptions, Sample, Skipped, accepted_samples
from poolsmith.verifier.checks.checker import Checker, Fault, Run
from poolsmith.verifier.result import Mismatch, Verdict, VerifyResult

Progress = Callable[[str], object]

_ROUND_BYTES = 2**26
_BAR_CELLS = 20


@dataclass
class Outcome:
    samples: list[str] = field(default_factory=list)
    edges: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    passed: int = 0
    worst: Sample | None = None
    fault: Fault | None = None
    feeds: Feeds = field(default_factory=dict)
    """Those that show the fault."""

    def fail(self, fault: Fault, sample: Sample, feeds: Feeds) -> None:
        mismatch = replace(fault.mismatch, sample=sample.label)
        self.fault, self.feeds = replace(fault, mismatch=mismatch), feeds


def check_samples(
    checker: Checker,
    options: InputOptions,
    progress: Progress | None,
    also_fits: ir.Model | None = None,
) -> Outcome:
    """Generated samples end at the first fault. The user's own are all run, for their pass rate."""
    outcome, worst_badness = Outcome(), (False, -inf, -inf)
    set_aside: tuple[Fault, Sample, Feeds] | None = None
    accepted = accepted_samples(
        checker.a.model,
        options,
        checker.first,
        outcome.skipped,
        also_fits=also_fits,
        edges=True,
        aims=checker.aims,
        note=checker.remarks.setdefault,
    )
    for done, run in enumerate(_runs(checker, accepted)):
        sample = run.sample
        if progress:
            progress(f"{_bar(done, len(options.sources))}verifying on {sample.label}")
        fault = checker.examine(run, closely=outcome.fault is None)
        if fault and fault.needs_nan and not options.sources:
            # Most likely the root or the logarithm of a number that real inputs never give.
            outcome.skipped.append(
                Skipped(sample.label, f"it leads to NaN. {fault.mismatch.blame}")
            )
            set_aside = set_aside or (fault, sample, run.feeds)
            continue
        if sample.edge and not fault:
            outcome.edges.append(sample.label)
            continue
        outcome.samples.append(sample.label)
        badness = _badness(checker, fault)
        outcome.passed += not badness[0]
        if outcome.worst is None or badness > worst_badness:
            outcome.worst, worst_badness = sample, badness
        if fault and not outcome.fault:
            outcome.fail(fault, sample, run.feeds)
            if not options.sources:
                break
    checker.turns.release()
    if set_aside and not outcome.samples:
        outcome.fail(*set_aside)
    worst = outcome.worst
    if not outcome.fault and worst and (fault := checker.last_fault(worst) or _top1_fault(checker)):
        outcome.fail(fault, worst, worst.feeds())
        outcome.passed -= not worst_badness[0]
    return outcome


def result_of(
    checker: Checker, outcome: Outcome, names: tuple[str, str], otherwise: Mismatch | None = None
) -> VerifyResult:
    """`otherwise` is a difference that counts if no sample has shown one."""
    mismatch = outcome.fault.mismatch if outcome.fault else otherwise
    blank = checker.outputs.uninformative()
    uninformative = "; ".join(f"output '{name}' is {reason}" for name, reason in blank.items())
    notes = list(checker.remarks)
    if mismatch:
        verdict, summary = Verdict.DIFFERENT, summary_of(mismatch, checker.difference)
    elif checker.outputs.proves_nothing:
        verdict = Verdict.INCONCLUSIVE
        summary = (
            f"Nothing was proved: {uninformative}. Give real inputs with --inputs, or a --range."
        )
    else:
        count = len(outcome.samples)
        samples = "the 1 sample" if count == 1 else f"all {count} samples"
        verdict, summary = Verdict.EQUAL, f"{checker.agreement} on {samples}."
        notes += [f"Some outputs prove nothing: {uninformative}."] if blank else []
    result = VerifyResult(
        verdict,
        summary,
        verdict is Verdict.EQUAL,
        *names,
        samples=tuple(outcome.samples),
        skipped=tuple(outcome.skipped),
        outputs=tuple(checker.outputs.checks.values()),
        mismatch=mismatch,
        notes=(*notes, *(() if mismatch else checker.notes)),
        edges=tuple(outcome.edges),
        samples_passed=outcome.passed,
        worst_sample=outcome.worst.label if outcome.worst else None,
    )
    return checker.completed(result)


def summary_of(mismatch: Mismatch, difference: str = Checker.difference) -> str:
    if mismatch.node_b or (mismatch.node_a and difference == Checker.difference):
        return f"{difference}, first at {mismatch.node_b or mismatch.node_a}."
    if mismatch.node_a:
        return f"{difference}, in output '{mismatch.tensor}'."
    return f"{difference}: {mismatch.problem}."


def _runs(checker: Checker, accepted: Iterator[tuple[Sample, Feeds, list[Any]]]) -> Iterator[Run]:
    """A large model runs as many samples as a round can hold before it gives way to the other."""
    while True:
        held, size = [], 0
        for item in accepted:
            held.append(item)
            size += sum(getattr(x, "nbytes", 0) + 1024 for x in (*item[1].values(), *item[2]))
            if size > _ROUND_BYTES or not checker.turns.are_needed:
                break
        if not held:
            return
        runs = [checker.second(*item) for item in held]
        checker.turns.release()
        yield from runs


def _badness(checker: Checker, fault: Fault | None) -> tuple[bool, float, float]:
    """Whether the latest sample failed, and then how noisy and how far off its outputs are."""
    outputs, least = checker.latest.values(), checker.outputs.criteria.limits.top1 or 0
    missed = any(o.measures.top1 is not None and o.measures.top1 < least for o in outputs)
    noise = (-o.measures.snr_db for o in outputs if o.measures.snr_db is not None)
    excess = max((o.comparison.excess for o in outputs), default=inf)
    return bool(fault) or missed, max(noise, default=-inf), excess


def _top1_fault(checker: Checker) -> Fault | None:
    if (least := checker.outputs.criteria.limits.top1) is None:
        return None
    shares = {name: c.top1 for name, c in checker.outputs.checks.items() if c.top1 is not None}
    if not shares:
        raise PoolsmithError("--min-top1: no output holds scores or labels")
    name = min(shares, key=shares.__getitem__)
    problem = f"the top-1 agreement of output '{name}' is {shares[name]:.2%}, below {least:.2%}"
    return Fault(Mismatch(name, None, None, problem)) if shares[name] < least else None


def _bar(done: int, total: int) -> str:
    if total < 2:
        return ""
    return f"[{'#' * (_BAR_CELLS * done // total):-<{_BAR_CELLS}}] {done}/{total} "
