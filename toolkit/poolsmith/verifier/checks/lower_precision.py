"""B as a lower-precision copy of A: its layers are judged, and its outputs measured."""

from dataclasses import replace
from time import process_time

from poolsmith.runtime.inputs import Feeds, Sample
from poolsmith.verifier.checks.checker import POOR_DB, Differing, Fault, Run
from poolsmith.verifier.checks.two_models import TwoModels
from poolsmith.verifier.compare.outputs import Criteria
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision import LayerJudge
from poolsmith.verifier.precision_result import Precision
from poolsmith.verifier.result import Mismatch, OutputCheck, VerifyResult

_SECONDS_FOR_LAYERS = 8
_POOR_TOP1 = 0.9


class LowerPrecision(TwoModels):
    def __init__(
        self,
        a: ModelUnderTest,
        b: ModelUnderTest,
        criteria: Criteria,
        precision: Precision,
        *,
        generated: bool,
    ) -> None:
        super().__init__(a, b, replace(criteria, only_measured=True))
        self.narrower = str(precision)
        self.agreement = f"Every layer of B is as exact as {precision} allows"
        self._judge, self._generated = LayerJudge(a, b, precision), generated
        self._faults: list[Mismatch] = []
        self._judged: list[str] = []
        self._layer_seconds = 0.0

    def differing_layers(self, feeds: Feeds) -> list[Mismatch]:
        return self._faults

    def last_fault(self, worst: Sample | None) -> Fault | None:
        if worst is None or worst.label in self._judged:
            return None
        return self._layer_fault(worst, worst.feeds())

    def completed(self, result: VerifyResult) -> VerifyResult:
        report = self._judge.report()
        notes = [*result.notes, *report.notes]
        if not self._faults and (poor := next(filter(_is_poor, result.outputs), None)):
            notes.insert(
                0,
                f"Warning: every layer is sound, but together they leave output '{poor.name}' "
                "poor. Keep the noisiest layers in float32.",
            )
        traced = len(self._judged)
        return replace(result, samples_traced=traced, precision=report, notes=tuple(notes))

    def _refused(self, run: Run) -> Fault:
        """Its layers can still be judged, each on its own."""
        return self._layer_fault(run.sample, run.feeds) or super()._refused(run)

    def _decide(self, run: Run, differing: Differing) -> Fault | None:
        has_time = self._layer_seconds < _SECONDS_FOR_LAYERS
        fault = self._layer_fault(run.sample, run.feeds) if differing or has_time else None
        if fault or not differing:
            return fault
        blame = "No single layer is at fault: their errors add up."
        return Fault(replace(self._at_output(differing, self.b), blame=blame))

    def _layer_fault(self, sample: Sample, feeds: Feeds) -> Fault | None:
        started = process_time()
        self._faults = self._judge.examine(feeds, generated=self._generated)
        self._layer_seconds += process_time() - started
        self._judged.append(sample.label)
        return Fault(self._faults[0]) if self._faults else None


def _is_poor(output: OutputCheck) -> bool:
    if output.top1 is not None and output.top1 < _POOR_TOP1:
        return True
    return output.snr_db is not None and output.snr_db < POOR_DB
