"""B as a lower-precision copy of A: its layers are judged, and its outputs measured."""

from collections.abc import Iterator
from dataclasses import replace

from poolsmith.runtime.inputs import Feeds
from poolsmith.verifier.checks.checker import POOR_DB, Checker, Differing, Run, fault_of
from poolsmith.verifier.findings import Finding, Kind
from poolsmith.verifier.judges.noise import NoiseJudge
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision.codings import FloatCoding
from poolsmith.verifier.precision.detection import FLOAT_TYPES, precisions_in
from poolsmith.verifier.precision.verdicts import Standard
from poolsmith.verifier.result import (
    LayerNoise,
    OutputCheck,
    Precision,
    PrecisionReport,
    VerifyResult,
)
from poolsmith.verifier.settings import Settings

_POOR_TOP1 = 0.9


class LowerPrecision(Checker):
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, settings: Settings) -> None:
        super().__init__(a, b, settings.criteria)
        assert settings.precision is not None
        self.agreement = f"Every layer of B is as exact as {settings.precision} allows"
        self._used = precisions_in(b.nodes)
        narrow = (FloatCoding(dtype) for each, dtype in FLOAT_TYPES.items() if each in self._used)
        is_real = bool(settings.samples.sources)
        self._standard = Standard(settings.precision, next(narrow, None), judges_ranges=is_real)
        self.judge = NoiseJudge(a, b, self._standard)

    @property
    def narrower(self) -> str:
        return self._standard.precision

    def faults_inside(self, feeds: Feeds) -> list[Finding]:
        self.ledger.record(findings := self.judge.examine(feeds))
        faults = [finding for finding in findings if finding.kind is Kind.FAULT]
        self.looks += 1
        self._outputs_suffice &= not faults
        return faults

    def completed(self, result: VerifyResult) -> VerifyResult:
        layers = sorted(self.ledger.figures(LayerNoise), key=lambda layer: layer.snr_db)
        report = PrecisionReport(self._standard.precision, tuple(layers), tuple(self._notes()))
        notes = [*result.notes, *report.notes]
        poor = next(filter(_is_poor, result.outputs), None)
        if poor and Kind.FAULT not in self.ledger.kinds:
            notes.insert(
                0,
                f"Warning: every layer is sound, but together they leave output '{poor.name}' "
                "poor. Keep the noisiest layers in float32.",
            )
        return replace(result, precision=report, notes=tuple(notes))

    def _cause_of_refusal(self, run: Run) -> Finding | None:
        return next(iter(self.faults_inside(run.feeds)), None)

    def _decide(self, run: Run, differing: Differing) -> Finding | None:
        fault = next(iter(self.faults_inside(run.feeds)), None)
        if fault or not differing:
            return fault
        blame = "No single layer is at fault: their errors add up."
        return fault_of(self._at_output(differing), blame)

    def _notes(self) -> Iterator[str]:
        if self._standard.precision not in self._used:
            yield f"B has no node that works in {self._standard.precision}."
        judged = {*self.b.model.graph.inputs, *(layer.b.result for layer in self.judge.layers)}
        for output in self.b.model.graph.outputs:
            if output in self.b.variables and output not in judged:
                yield f"Output '{output.name}' is no plain tensor: its last nodes were not judged."
        if not self._standard.judges_ranges and Precision.INT8 in self._used:
            yield "Generated inputs cannot judge calibration: give real ones with --inputs."
        elif not self._standard.judges_ranges:
            yield "Real inputs may overflow where generated ones do not: give some with --inputs."
        yield from self.ledger.notes()


def _is_poor(output: OutputCheck) -> bool:
    if output.top1 is not None and output.top1 < _POOR_TOP1:
        return True
    return output.snr_db is not None and output.snr_db < POOR_DB
