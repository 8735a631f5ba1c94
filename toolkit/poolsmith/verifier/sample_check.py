"""Judges one sample at a time: first by the outputs, then by what happens inside."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import process_time

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds
from poolsmith.verifier.compare.noise import moved_by_optimizer, unexplained
from poolsmith.verifier.compare.outputs import Outputs, OutputTally, named_outputs
from poolsmith.verifier.compare.pairing import pair
from poolsmith.verifier.compare.tensors import Comparison, Tolerance
from poolsmith.verifier.explain.mismatch import measure
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.native.sites import SiteTally
from poolsmith.verifier.native.three_ways import Finding
from poolsmith.verifier.result import Mismatch
from poolsmith.verifier.trace.fusion import is_fusion_spelled_out, wrong_fusion
from poolsmith.verifier.trace.records import Trace, TraceTally
from poolsmith.verifier.trace.tracer import Tracer

_Differing = Mapping[tuple[str, str], Comparison]

_SECONDS_FOR_LOOKS = 3
"""Once looking inside has taken this much CPU time, it is kept for samples whose outputs differ.
The all-negative sample, which is the second, gets twice as long."""
_CLEAR_EXCESS = 10
"""A tensor inside overrules outputs that agree only if it is this many tolerances off."""
_EXACT_EXCESS = 0.2


@dataclass(frozen=True)
class Fault:
    mismatch: Mismatch
    value: ir.Value | None = None
    """The value of either model at which it shows."""
    needs_nan: bool = False
    """It shows only because stock onnxruntime mishandles a NaN."""


class SampleChecker:
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, tolerance: Tolerance) -> None:
        self.a, self.b, self.tolerance = a, b, tolerance
        self.run_a, self._run_b = a.open_whole(), b.open_whole()
        self.tracer = Tracer(a, b, pair(a, b))
        self.outputs = OutputTally(a, b, tolerance)
        self.sites = SiteTally(a, b)
        self.traces = TraceTally()
        self.notes: dict[str, None] = {}
        self.lost_to_chance = False
        """Whether random numbers made some outputs differ."""
        self.looks = 0
        self._seconds = 0.0

    def examine(self, feeds: Feeds, expected: Outputs) -> Fault | None:
        try:
            actual = named_outputs(self.b, self._run_b(feeds))
        except PoolsmithError as error:
            refusal = Mismatch("", None, None, f"B fails on an input that A accepts: {error}")
            return _first_fault(self.tracer.trace(feeds), outputs_differ=True) or Fault(refusal)
        comparisons = self.outputs.compare(expected, actual)
        differing = {key: found for key, found in comparisons.items() if not found.agrees}
        fault = None
        if differing or self._seconds < _SECONDS_FOR_LOOKS * (2 if self.looks < 2 else 1):
            started = process_time()
            findings = self.sites.check(feeds, repeats=not self.looks or bool(differing))
            fault = self._look_inside(feeds, findings, outputs_differ=bool(differing))
            self.looks += 1
            self._seconds += process_time() - started
            if differing and not fault:
                fault = self._judge_outputs(feeds, expected, actual, differing, findings)
        if not (fault and fault.needs_nan):
            self.outputs.record(comparisons)
        return fault

    def _look_inside(
        self, feeds: Feeds, findings: list[Finding], *, outputs_differ: bool
    ) -> Fault | None:
        trace = self.traces.record(self.tracer.trace(feeds))
        if faulty := next((finding for finding in findings if finding.is_fault), None):
            return self._site_fault(faulty)
        fault = _first_fault(trace, outputs_differ=outputs_differ)
        if outputs_differ:
            return fault
        if fault and self.tolerance.is_default and not is_fusion_spelled_out(trace.origins[0]):
            hidden = "The outputs agree on this sample only because they hide this difference."
            return replace(fault, mismatch=replace(fault.mismatch, blame=hidden))
        if trace.origins:
            tensor = trace.origins[0].mismatch.tensor
            self.notes[f"Tensor '{tensor}' differs inside, with no effect on the outputs."] = None
        return None

    def _judge_outputs(
        self,
        feeds: Feeds,
        expected: Outputs,
        actual: Outputs,
        differing: _Differing,
        findings: list[Finding],
    ) -> Fault | None:
        """The outputs differ, although no changed node does."""
        trace = self.traces.latest
        if departure := next((finding for finding in findings if finding.is_departure), None):
            return replace(self._site_fault(departure), needs_nan=departure.reads_nan)
        if any(map(self.a.is_random, self.a.model.graph)):
            self.lost_to_chance = True
            return None
        if fusion := wrong_fusion(self.a, self.b, self.tracer.pairing, feeds):
            return Fault(fusion)
        if self.tolerance.is_default and trace.gap is None:
            exact = all(step.excess <= _EXACT_EXCESS for step in trace.steps)
            differing = unexplained(
                self.a, self.b, self.run_a, feeds, expected, differing, changes_are_exact=exact
            )
        if not differing:
            amplified = (
                "Some outputs differ beyond their tolerance, but no more than rounding moves them, "
                "and every changed node is right on its own."
            )
            self.notes[amplified] = None
            return None
        if drifting := next((finding for finding in findings if finding.is_drift), None):
            return self._site_fault(drifting)

        key, comparison = next(iter(differing.items()))
        value_a, value_b = self.a.output(key[0]), self.b.output(key[0])
        mismatch = measure("".join(key), value_a.producer(), value_b.producer(), comparison)
        sides = ((self.a, expected), (self.b, actual))
        moved = [side.label for side, ran in sides if moved_by_optimizer(side, feeds, ran, key)]
        blame = "No single node is off: small differences add up."
        if trace.gap:
            blame = f"The difference could not be traced further back: {trace.gap}."
        elif moved:
            blame = (
                "Stock onnxruntime is off: node by node the models agree, but its graph "
                f"optimisations change this output in {' and '.join(moved)}."
            )
        return Fault(replace(mismatch, blame=blame), value_b)

    def _site_fault(self, finding: Finding) -> Fault:
        assert finding.comparison is not None
        value = finding.value
        in_a, in_b = self.tracer.pairing.both(value)
        node_a, node_b = (other.producer() if other else None for other in (in_a, in_b))
        mismatch = measure(str(value.name), node_a, node_b, finding.comparison)
        problem = finding.comparison.problem("the reference", str(finding.check.culprit))
        return Fault(replace(mismatch, problem=problem, blame=finding.blame), value)


def _first_fault(trace: Trace, *, outputs_differ: bool) -> Fault | None:
    for origin in trace.origins:
        is_clear = origin.excess >= _CLEAR_EXCESS
        if (origin.reaches_output and (outputs_differ or is_clear)) or (origin.fades and is_clear):
            return Fault(origin.mismatch, origin.value)
    return None
