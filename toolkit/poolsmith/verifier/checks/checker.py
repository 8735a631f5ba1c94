"""What all ways of verifying share: the outputs come first, and float64 settles a doubt."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from time import process_time
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Aim, Feeds, Sample
from poolsmith.verifier.arbiter import Arbiter, Float64
from poolsmith.verifier.checks.turns import Turns
from poolsmith.verifier.compare.outputs import Judged, Key, Outputs, OutputTally, named_outputs
from poolsmith.verifier.compare.tensors import RELATIVE_TOLERANCES, as_on_edge
from poolsmith.verifier.compare.types import coarsest
from poolsmith.verifier.explain.mismatch import measure
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.result import Mismatch, VerifyResult

Differing = Mapping[Key, Judged]

POOR_DB = 15
"""Below this signal-to-noise ratio an output is of little use."""
_SECONDS_FOR_RULINGS = 5
_DOUBLE_DB = 6


@dataclass(frozen=True)
class Run:
    """Both sides' outputs on one sample."""

    sample: Sample
    feeds: Feeds
    expected: Outputs
    actual: Outputs
    refusal: PoolsmithError | None = None


@dataclass(frozen=True)
class Fault:
    mismatch: Mismatch
    value: ir.Value | None = None
    """The value of either model at which it shows."""
    needs_nan: bool = False
    """It shows only because stock onnxruntime mishandles a NaN."""


class Checker(ABC):
    agreement = "The models agree"
    difference = "The models differ"
    sides = ("A", "B")

    def __init__(self, a: ModelUnderTest, outputs: OutputTally, turns: Turns) -> None:
        self.a, self.outputs, self.turns = a, outputs, turns
        self.float64 = Float64(a)
        self.notes: dict[str, None] = {}
        """Those that hold if no difference is found."""
        self.remarks: dict[str, None] = {}
        """Those that hold either way."""
        self.aims: list[Aim] = []
        self.narrower: str | None = None
        """The type that B computes in, if A's is wider."""
        self.latest: Mapping[Key, Judged] = {}
        self._excused_db: dict[Key, float] = {}
        self._seconds = 0.0

    def first(self, feeds: Feeds) -> list[Any]:
        """The run that decides whether a sample is accepted."""
        return self.turns.open(self.a)(feeds)

    @abstractmethod
    def second(self, sample: Sample, feeds: Feeds, results: list[Any]) -> Run:
        """Sets the other side's outputs beside the `results` of `first`."""

    @abstractmethod
    def _decide(self, run: Run, differing: Differing) -> Fault | None: ...

    def last_fault(self, worst: Sample | None) -> Fault | None:
        """What is left to check once all samples have passed."""
        return None

    @abstractmethod
    def completed(self, result: VerifyResult) -> VerifyResult:
        """The result with what only this way of verifying knows."""

    def examine(self, run: Run, *, closely: bool = True) -> Fault | None:
        """Unless `closely`, the outputs alone decide."""
        if run.refusal:
            self.latest = {}
            if run.sample.edge and self.narrower:
                self.warn(run, "B fails to run", f"B computes in {self.narrower}")
                return None
            return self._refused(run) if closely else Checker._refused(self, run)
        if run.sample.edge:
            actual = {k: as_on_edge(run.expected.get(k, x), x) for k, x in run.actual.items()}
            run = replace(run, actual=actual)
        self.latest = self.outputs.judge(run.expected, run.actual)
        differing = {key: judged for key, judged in self.latest.items() if judged.objection}
        if run.sample.edge and not self._counts(run, differing):
            return None
        is_late = not closely or self._seconds > _SECONDS_FOR_RULINGS
        if is_late and differing and all(map(self._is_like_excused, differing.items())):
            fault = None
        elif closely:
            started = process_time()
            fault = self._decide(run, differing)
            self._seconds += process_time() - started if differing else 0
        else:
            fault = Fault(self._at_output(differing)) if differing else None
        if not (fault.needs_nan if fault else run.sample.edge):
            self.outputs.record(self.latest)
        return fault

    def loosened(self, reason: str) -> Iterator[str]:
        """Says so if an output has a wider tolerance than float32's. `reason` takes the type."""
        dtype = coarsest(dtype for types in self.outputs.types.values() for dtype in types)
        rtol = RELATIVE_TOLERANCES[dtype] if dtype else 0
        if rtol > RELATIVE_TOLERANCES[ir.DataType.FLOAT] and self.outputs.criteria.is_default:
            yield f"The tolerance is loosened to {rtol:g}, because {reason} {str(dtype).lower()}."

    def _refused(self, run: Run) -> Fault:
        problem = f"{self.sides[1]} fails on an input that {self.sides[0]} accepts: {run.refusal}"
        return Fault(Mismatch("", None, None, problem))

    def _counts(self, run: Run, differing: Differing) -> bool:
        """Whether a sample on an edge can fail B. The user's own limits were not meant for it."""
        broken = not all(judged.comparison.is_finite for judged in differing.values())
        if not self.narrower and (broken or self.outputs.criteria.is_default):
            return bool(differing)
        for key, judged in self.latest.items():
            if judged.measures.snr_db is not None and judged.measures.snr_db < POOR_DB:
                why = f"B computes in {self.narrower}" if self.narrower else "the limits are yours"
                problem = judged.comparison.problem(*self.sides)
                self.warn(run, f"in output '{''.join(key)}', {problem}", why)
                break
        return False

    def warn(self, run: Run, what: str, why: str) -> None:
        self.notes[f"Warning, on {run.sample.label}: {what}. It does not count, as {why}."] = None

    def _is_like_excused(self, item: tuple[Key, Judged]) -> bool:
        """In a quantised model every sample differs, and there is no time to rule on each."""
        key, judged = item
        snr_db = judged.measures.snr_db
        return snr_db is not None and snr_db >= self._excused_db.get(key, inf) - _DOUBLE_DB

    def _arbitrate(
        self, run: Run, differing: Differing, own: Outputs, other: Outputs, *, both: bool
    ) -> Differing:
        """The first of the outputs that rounding does not explain, if there is one.

        `own` is a run of A. With `both`, it must in turn be about as close to float64 as `other`.
        """
        arbiter = Arbiter(self.float64, self.a.whole, self.a.fed(run.feeds), whole=True)
        plain = cache(lambda: self.plain_outputs(self.a, run.feeds))
        for key, judged in differing.items():
            types = self.outputs.types[key[0]]
            if not (
                judged.comparison.is_finite
                and arbiter.excuses(key, other[key], types, [lambda: own, plain])
                and (not both or arbiter.excuses(key, own[key], types, [lambda: other, plain]))
            ):
                for error in () if arbiter.exact else arbiter.failures[:1]:
                    self.remarks[f"It may be only rounding, as float64 could not rule: {error}"] = (
                        None
                    )
                return {key: judged}
        for key, judged in differing.items() if not run.sample.edge else ():
            if not self._excused_db:
                errors = (arbiter.distance(key, side[key]) for side in (run.expected, run.actual))
                distances = ", and ".join(map("{} by {:.3g}".format, self.sides, errors))
                note = f"Output '{''.join(key)}' is beyond its tolerance, but only by rounding."
                self.notes[f"{note} From a run in float64, these differ: {distances}."] = None
            snr_db = inf if judged.measures.snr_db is None else judged.measures.snr_db
            self._excused_db[key] = min(self._excused_db.get(key, inf), snr_db)
        return {}

    def plain_outputs(self, tested: ModelUnderTest, feeds: Feeds) -> Outputs:
        """With no optimisations. Empty if the model runs only with them."""
        try:
            results = self.turns.open(tested, deployed=False)(feeds)
        except PoolsmithError:
            return {}
        finally:
            self.turns.release()
        return named_outputs(tested.model.graph.outputs, results)

    def _at_output(self, differing: Differing, b: ModelUnderTest | None = None) -> Mismatch:
        key, judged = next(iter(differing.items()))
        node_a, node_b = (m.output(key[0]).producer() if m else None for m in (self.a, b))
        mismatch = measure("".join(key), node_a, node_b, judged.comparison)
        shortfall = self.outputs.criteria.limits.shortfall(judged.measures)
        if shortfall and shortfall == judged.objection:
            return replace(mismatch, problem=shortfall, location=None)
        return replace(mismatch, problem=judged.comparison.problem(*self.sides))
