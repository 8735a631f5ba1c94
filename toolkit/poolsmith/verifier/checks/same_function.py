"""B against A: first by the outputs, then by what happens inside."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf
from time import process_time

import numpy as np

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Edge, Feeds
from poolsmith.runtime.sessions import CPU
from poolsmith.verifier.arbiter.rounding import Rounding
from poolsmith.verifier.checks.checker import Differing, Fault, Run
from poolsmith.verifier.checks.two_models import TwoModels
from poolsmith.verifier.compare.outputs import Criteria, Judged, named_outputs
from poolsmith.verifier.compare.pairing import pair
from poolsmith.verifier.compare.tensors import compare, is_float
from poolsmith.verifier.compare.types import is_quantized
from poolsmith.verifier.compare.weights import compare_weights
from poolsmith.verifier.explain.mismatch import measure
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.native.sites import SiteTally
from poolsmith.verifier.native.three_ways import Finding
from poolsmith.verifier.result import Mismatch, Verdict, VerifyResult
from poolsmith.verifier.trace.fusion import is_fusion_spelled_out, wrong_fusion
from poolsmith.verifier.trace.optimized import faulty_fusion
from poolsmith.verifier.trace.records import Origin, Trace, TraceTally
from poolsmith.verifier.trace.tracer import Tracer

_SECONDS_FOR_LOOKS = 3
"""Once looking inside has taken this much CPU time, it is kept for samples whose outputs differ.
The all-negative sample, which is the second, gets twice as long."""
_CLEAR_EXCESS = 10
"""A tensor inside overrules outputs that agree only if it is this many tolerances off."""
_MOST_WEIGHTS = 3
_INPUT_ULPS = 4
_MARGIN_DB = 12


class SameFunction(TwoModels):
    """B should compute what A does, but for rounding."""

    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, criteria: Criteria) -> None:
        super().__init__(a, b, criteria)
        self.tracer = Tracer(a, b, pair(a, b))
        self.sites = SiteTally(a, b)
        self.traces = TraceTally()
        parts = ((part, self.tracer.regions[v]) for v, part in self.tracer.parts_in_a.items())
        self._weights, self.aims = compare_weights(a, b, parts)
        self._lost_to_chance = False
        """Whether random numbers made some outputs differ."""
        self._looks = 0
        self._look_seconds = 0.0

    def differing_layers(self, feeds: Feeds) -> list[Mismatch]:
        origins = (
            self._tracer_of_all().trace(feeds, each_alone=True, fused=self._is_elsewhere).origins
        )
        return [origin.mismatch for origin in origins]

    def completed(self, result: VerifyResult) -> VerifyResult:
        notes = [*result.notes, *self.loosened(self.who_computes_coarsely())]
        if result.verdict is not Verdict.DIFFERENT:
            if gap := self.traces.gap:
                notes.append(f"Only the outputs were compared in full: {gap}.")
            notes += self.sites.notes
            if excused := self.traces.excused:
                notes.append(f"{excused} is beyond its tolerance, but as close to float64 as A.")
            changes = self._weights[:_MOST_WEIGHTS]
            notes += (f"The {change}, but no sample showed an effect." for change in changes)
        if result.equal and self._lost_to_chance:
            why = "the outputs differ, but they depend on random numbers, and no other node differs"
            result = replace(
                result, verdict=Verdict.INCONCLUSIVE, summary=f"Nothing was proved: {why}."
            )
        proved = self.traces.proves_changes and not self.sites.unconfirmed
        return replace(
            result,
            holds=result.equal or (result.verdict is Verdict.INCONCLUSIVE and proved),
            samples_traced=min(self._looks, len(result.samples)),
            steps=self.traces.steps,
            sites=self.sites.checks,
            notes=tuple(notes),
        )

    @property
    def _is_elsewhere(self) -> bool:
        return self.b.provider != CPU

    def _tracer_of_all(self) -> Tracer:
        """On another provider, even a node that is the same may give another result."""
        if not self._is_elsewhere:
            return self.tracer
        inputs = {value for value in self.tracer.pairing.in_a if value.is_graph_input()}
        return Tracer(self.a, self.b, replace(self.tracer.pairing, unchanged=inputs))

    def _refused(self, run: Run) -> Fault:
        origin = _first_fault(self.tracer.trace(run.feeds), outputs_differ=True)
        return Fault(origin.mismatch, origin.value) if origin else super()._refused(run)

    def _decide(self, run: Run, differing: Differing) -> Fault | None:
        has_time = self._look_seconds < _SECONDS_FOR_LOOKS * (2 if self._looks < 2 else 1)
        if not (differing or has_time or run.sample.is_aimed):
            return None
        if run.sample.edge and self._is_unsteady(run, differing):
            return None
        started = process_time()
        findings = self.sites.check(run.feeds, repeats=not self._looks or bool(differing))
        tracer, fused = (
            (self._tracer_of_all(), self._is_elsewhere) if differing else (self.tracer, False)
        )
        trace = tracer.trace(run.feeds, fused=fused, on_edge=bool(run.sample.edge))
        self._looks += not run.sample.edge
        self._look_seconds += process_time() - started
        origin = _first_fault(trace, outputs_differ=bool(differing))
        faulty = next((finding for finding in findings if finding.is_fault), None)
        if origin or faulty or not run.sample.edge:
            self.traces.record(trace)
        if faulty:
            return self._site_fault(faulty)
        if not differing:
            return self._hidden_fault(trace, origin)
        if not origin:
            return self._judge_outputs(run, differing, trace, findings)
        is_finite = all(judged.comparison.is_finite for judged in differing.values())
        if run.sample.edge is Edge.MASKED and origin.is_only_fill and is_finite:
            self.warn(run, "the outputs differ", "the models only fill the row with other numbers")
            return None
        if self.outputs.criteria.limits:
            key, judged = next(iter(differing.items()))
            self.remarks[f"Output '{''.join(key)}' fails: {judged.objection}."] = None
        return Fault(origin.mismatch, origin.value)

    def _is_unsteady(self, run: Run, differing: Differing) -> bool:
        """Whether A has lost its own digits here: rounding its inputs moves it about as far."""
        rounding = Rounding(_INPUT_ULPS, seed=0)
        moved = {
            name: rounding.of_operand(x.astype(float), x.dtype).astype(x.dtype)
            for name, x in run.feeds.items()
            if isinstance(x, np.ndarray) and is_float(x)
        }
        if not moved or not all(judged.comparison.is_finite for judged in differing.values()):
            return False
        try:
            again = named_outputs(self.a.model.graph.outputs, self.first({**run.feeds, **moved}))
        except PoolsmithError:
            return False
        finally:
            self.turns.release()
        own = self.outputs.judge(run.expected, again).values()
        finite = (judged for judged in own if judged.comparison.is_finite)
        return _worst_db(differing.values()) > _worst_db(finite) - _MARGIN_DB

    def _hidden_fault(self, trace: Trace, origin: Origin | None) -> Fault | None:
        is_strict = self.outputs.criteria.is_default
        if origin and is_strict and not is_fusion_spelled_out(trace.origins[0]):
            hidden = "The outputs agree on this sample only because they hide this difference."
            blame = " ".join(filter(None, (origin.mismatch.blame, hidden)))
            return Fault(replace(origin.mismatch, blame=blame), origin.value)
        if trace.origins:
            inside = trace.origins[0].mismatch
            change = f" ({inside.changes[0]})" if inside.changes else ""
            effect = "with no effect on the outputs" if is_strict else "though the outputs pass"
            self.notes[f"Tensor '{inside.tensor}' differs inside{change}, {effect}."] = None
        return None

    def _judge_outputs(
        self, run: Run, differing: Differing, trace: Trace, findings: list[Finding]
    ) -> Fault | None:
        """The outputs differ, although no changed node does."""
        a, b = self.a, self.b
        if departure := next((finding for finding in findings if finding.is_departure), None):
            if run.sample.edge and not departure.reads_nan:
                self.warn(
                    run, "the outputs differ", f"only stock is off, at {departure.check.node}"
                )
                return None
            return replace(self._site_fault(departure), needs_nan=departure.reads_nan)
        if any(map(a.is_random, a.model.graph)):
            self._lost_to_chance = True
            return None
        if fusion := wrong_fusion(a, b, self.tracer.pairing, run.feeds):
            return Fault(fusion)
        if self.outputs.criteria.is_default and trace.gap is None:
            # A fusion in A may lose digits on an edge, and honest 8-bit kernels are a code off.
            both = not run.sample.edge and not is_quantized(a)
            differing = self._arbitrate(run, differing, run.expected, run.actual, both=both)
        if not differing:
            return None
        if drifting := next((finding for finding in findings if finding.is_drift), None):
            return self._site_fault(drifting)
        blame = f"The difference could not be traced further back: {trace.gap}."
        blame = blame if trace.gap else self._blame_outside(run, differing)
        mismatch = replace(self._at_output(differing, b), blame=blame)
        return Fault(mismatch, b.output(next(iter(differing))[0]))

    def _blame_outside(self, run: Run, differing: Differing) -> str:
        key = next(iter(differing))
        for tested, ran in ((self.a, run.expected), (self.b, run.actual)):
            plain = self.plain_outputs(tested, run.feeds)
            types = self.outputs.types[key[0]]
            if (
                key in plain
                and key in ran
                and not compare(plain[key], ran[key], types=types).agrees
            ):
                fusion = faulty_fusion(tested, run.feeds) if tested.provider == CPU else None
                if fusion:
                    return f"{fusion.blame} That is in {tested.label}; node by node, both agree."
                return (
                    "Stock onnxruntime is off: node by node the models agree, but its graph "
                    f"optimisations change this output in {tested.label}."
                )
        return "No single node is off: small differences add up."

    def _site_fault(self, finding: Finding) -> Fault:
        assert finding.comparison is not None
        value = finding.value
        in_a, in_b = self.tracer.pairing.both(value)
        node_a, node_b = (other.producer() if other else None for other in (in_a, in_b))
        mismatch = measure(str(value.name), node_a, node_b, finding.comparison)
        problem = finding.comparison.problem("the reference", str(finding.check.culprit))
        return Fault(replace(mismatch, problem=problem, blame=finding.blame), value)


def _worst_db(outputs: Iterable[Judged]) -> float:
    return min((o.measures.snr_db for o in outputs if o.measures.snr_db is not None), default=inf)


def _first_fault(trace: Trace, *, outputs_differ: bool) -> Origin | None:
    for origin in trace.origins:
        is_clear = origin.excess >= _CLEAR_EXCESS and not origin.is_only_fill
        if (origin.reaches_output and (outputs_differ or is_clear)) or (origin.fades and is_clear):
            return origin
    return None
