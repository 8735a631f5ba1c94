"""What a candidate must pass to replace the best model so far. `GATES` has the order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.optimizer.contest import Condition, Contest
from poolsmith.optimizer.settings import Settings
from poolsmith.runtime import host
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.statistics import Speedup
from poolsmith.verifier import Settings as VerifySettings
from poolsmith.verifier import VerifyResult, verify_models
from poolsmith.verifier.compare.measures import Limits
from poolsmith.verifier.result import Precision

LEAST_GAIN = 1.01
"""Less is not worth changing a model for, nor can timing on an ordinary machine be sure of it."""

_LEAST_SPEED = 0.98
"""Two models that are equally fast measure this far apart."""
_SPEED_WITHOUT_LIBRARY = 0.97
"""A stock body may cost a little."""
_LARGE_GAIN = 1.25
"""Beyond the error of a profile."""


@dataclass(frozen=True)
class Objection:
    reason: str
    """As the user reads it."""
    slower_under: Condition | None = None
    """If the candidate gains where it was tuned, and loses here."""


def first_objection(contest: Contest) -> Objection | None:
    try:
        return next(filter(None, (gate(contest) for gate in GATES)), None)
    except PoolsmithError as failure:
        return Objection(str(failure))


def verify(
    a: ir.Model, b: ir.Model, settings: Settings, precision: Precision | None = None
) -> VerifyResult:
    """The first verification that fails, or else that of the first shapes.

    It is the costliest check, so only what has passed the gates and is to be kept gets it.
    """
    # The verifier would hold every output to the limits.
    limits = settings.limits if precision and not settings.outputs else Limits()
    results = []
    for each in settings.samples:
        asked = VerifySettings(
            samples=each,
            precision=precision,
            limits=limits,
            threads=settings.threads,
            progress=settings.progress,
        )
        result = verify_models(a, b, asked)
        if result.unreached and (each.sources or each.shapes or each.ranges):
            # Generated samples may reach a branch that the user's own do not take.
            generated = replace(asked, samples=InputOptions(seed=each.seed), limits=Limits())
            result = verify_models(a, b, generated)
        if not result.holds:
            return result
        results.append(result)
    return results[0]


def bears_out(measured: Speedup, forecast: float) -> bool:
    """Whether the timing allows for two thirds of the saving that the profile promised."""
    return 1 - 1 / measured.high >= 2 / 3 * (1 - 1 / forecast)


def _is_worth_timing(contest: Contest) -> Objection | None:
    """A profile can miss a part of the gain, so half of what is needed will do."""
    least, forecast = contest.least_gain, contest.forecast
    if least is None or forecast is None or forecast >= max(LEAST_GAIN, (1 + least) / 2):
        return None
    return Objection(f"all rewrites together would gain less than the {least - 1:.0%} required")


def _is_faster(contest: Contest) -> Objection | None:
    tuned, least, forecast = contest.tuned, contest.least_gain, contest.forecast or 1
    if least is None:
        return None
    speedup = contest.measure(tuned, contest.rival, lambda each: each.settles(least))
    if speedup.exceeds(least):
        return None
    over = tuned.where if contest.rival is contest.source else "over the best form without it"
    measured = f"it measured {speedup} {over}"
    if speedup.low > 1:
        return Objection(f"{measured}, less than the {least - 1:.0%} gain required")
    if speedup.is_unsure_of(least) and forecast >= least:
        is_likely = forecast >= _LARGE_GAIN or speedup.leans_over(least)
        is_kept = is_likely and bears_out(speedup, forecast)
        outcome = "kept, as the two are consistent" if is_kept else "left out"
        contest.warning = (
            f"the machine was too noisy to decide. Timing single nodes predicts {forecast:.2f}x, "
            f"and as a whole {measured}. The change was {outcome}. "
            "A quieter machine or a larger --budget would tell."
        )
        if is_kept:
            return None
    return Objection(f"{measured}, which may be noise")


def _is_no_slower_at_any_size(contest: Contest) -> Objection | None:
    sizes = contest.other_sizes if contest.least_gain else [contest.tuned, *contest.other_sizes]
    return next(filter(None, (_is_no_slower(contest, size) for size in sizes)), None)


def _is_no_slower_on_all_cores(contest: Contest) -> Objection | None:
    if not contest.settings.all_cores or host.cores() == 1:
        return None
    return _is_no_slower(contest, contest.all_cores)


def _is_no_slower_without_the_library(contest: Contest) -> Objection | None:
    """It needs no timing if onnxruntime then runs the same steps as for the plain model."""
    workload, plain = contest.tuned.workload, contest.plain
    if plain is None or workload.profile(contest.model, library=False).work == plain.work:
        return None
    return _is_no_slower(contest, contest.without_library)


def _is_no_slower(contest: Contest, condition: Condition) -> Objection | None:
    """It must measure `least`, and its interval must reach `par`."""
    par = 1 if condition.library else _SPEED_WITHOUT_LIBRARY
    least = min(par, _LEAST_SPEED)
    for reference in contest.references(condition).values():
        speedup = contest.measure(condition, reference, lambda s: not s.low <= least <= s.high)
        if speedup.ratio >= least and speedup.high >= par:
            continue
        contest.warning = None  # A doubt about the gain no longer matters.
        if condition is contest.tuned:
            return Objection(f"it measured {speedup} {condition.where}")
        return Objection(f"{condition.where}, the model would run at {speedup}", condition)
    return None


GATES: tuple[Callable[[Contest], Objection | None], ...] = (
    _is_worth_timing,
    _is_faster,
    _is_no_slower_at_any_size,
    _is_no_slower_on_all_cores,
    _is_no_slower_without_the_library,
)
