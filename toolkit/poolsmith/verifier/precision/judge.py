"""Judges the layers of a lower-precision copy on one sample after another."""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.runtime.inputs import Feeds
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision.codings import FloatCoding
from poolsmith.verifier.precision.detection import FLOAT_TYPES, precisions_in
from poolsmith.verifier.precision.folding import folded_like
from poolsmith.verifier.precision.layers import LayerPlan, plan_layers
from poolsmith.verifier.precision.outline import Outline
from poolsmith.verifier.precision.verdicts import Finding, Standard
from poolsmith.verifier.precision.walk import Walk
from poolsmith.verifier.precision_result import LayerNoise, Precision, PrecisionReport
from poolsmith.verifier.result import Mismatch

_GROSS_DB = 20
_MOST_MERGED_NODES = 8


class LayerJudge:
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, precision: Precision) -> None:
        self.a, self.precision = folded_like(a, b), precision
        self._outlines = Outline(self.a), Outline(b)
        self._plan = plan_layers(*self._outlines)
        self._outputs = [value for value in b.model.graph.outputs if value in b.variables]
        self._used = precisions_in(b.nodes)
        narrow = (dtype for each, dtype in FLOAT_TYPES.items() if each in self._used)
        self._narrow = next(map(FloatCoding, narrow), None)
        self._noise: dict[ir.Value, LayerNoise] = {}
        self._clipping: LayerNoise | None = None
        self._generated: set[bool] = set()

    def examine(self, feeds: Feeds, *, generated: bool) -> list[Mismatch]:
        """The layers whose error the precision does not explain, in the order of the graph."""
        standard = Standard(self.precision, self._narrow, judges_ranges=not generated)
        findings = list(Walk(self.a, self._plan, standard).findings(feeds))
        if (strays := _strays(findings)) and (plan := self._plan_without(strays)):
            again = list(Walk(self.a, plan, standard).findings(feeds))
            # They were no counterparts if the layers round them are sound as a whole.
            excused = strays | {f.layer.b.result for f in findings if _reads(f, strays)}
            if _faulty(again) <= _faulty(findings) - excused:
                self._plan, findings = plan, again
        self._generated.add(generated)
        for finding in findings:
            self._record(finding)
        return list(dict.fromkeys(finding.mismatch for finding in findings if finding.mismatch))

    def report(self) -> PrecisionReport:
        layers = sorted(self._noise.values(), key=lambda layer: layer.snr_db)
        return PrecisionReport(self.precision, tuple(layers), tuple(self._notes()))

    def _plan_without(self, strays: set[ir.Value]) -> LayerPlan | None:
        """None if layers would grow so long that their noise could hide a fault."""
        plan = plan_layers(*self._outlines, strays)
        before, after = (max(len(x.b.working) for x in p.layers) for p in (self._plan, plan))
        return plan if after <= max(before, _MOST_MERGED_NODES) else None

    def _record(self, finding: Finding) -> None:
        if not (noise := finding.noise):
            return
        if finding.clips and not finding.mismatch:
            self._clipping = self._clipping or noise
        worst = self._noise.get(finding.layer.a.result)
        if worst is None or noise.snr_db < worst.snr_db:
            self._noise[finding.layer.a.result] = noise

    def _notes(self) -> Iterator[str]:
        if self.precision not in self._used:
            yield f"B has no node that works in {self.precision}."
        for output in self._outputs:
            if output not in self._plan.in_a:
                yield f"Output '{output.name}' is no plain tensor: its last nodes were not judged."
        if self._generated == {True} and Precision.INT8 in self._used:
            yield "Generated inputs cannot judge calibration: give real ones with --inputs."
        elif self._generated == {True}:
            yield "Real inputs may overflow where generated ones do not: give some with --inputs."
        if first := self._clipping:
            yield f"On generated inputs, {first.op} '{first.layer}' has {first.remark}."


def _strays(findings: list[Finding]) -> set[ir.Value]:
    """Tensors of B that may have been paired wrongly, or that B rescales on purpose.

    A fault spoils one layer. A wrong pair spoils the one that gives it and those that read it.
    """
    gross = [f for f in findings if f.mismatch and (not f.noise or f.noise.snr_db < _GROSS_DB)]
    gross = [finding for finding in gross if not finding.clips]
    read = {value for finding in gross for value in finding.layer.b.region.inputs}
    doubtful = (f.layer for f in gross if f.layer.b.result in read or not f.layer.is_alike)
    return {layer.b.result for layer in doubtful if not layer.b.result.is_graph_output()}


def _reads(finding: Finding, values: set[ir.Value]) -> bool:
    return not values.isdisjoint(finding.layer.b.region.inputs)


def _faulty(findings: list[Finding]) -> set[ir.Value]:
    return {finding.layer.b.result for finding in findings if finding.mismatch}
