"""B against A: first by the outputs, then by what happens inside."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poolsmith.runtime.inputs import Edge, Feeds
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import CPU
from poolsmith.verifier.arbiter.rounding import Rounding
from poolsmith.verifier.checks.checker import Checker, Differing, Run, fault_of, worst_db
from poolsmith.verifier.compare.outputs import Criteria, Key
from poolsmith.verifier.compare.tensors import compare, is_float
from poolsmith.verifier.findings import Finding, Kind, first_of
from poolsmith.verifier.judges.costs import costliest
from poolsmith.verifier.judges.fusions import faulty_fusion, is_fusion_spelled_out, lost_fusion
from poolsmith.verifier.judges.kernel import KernelJudge
from poolsmith.verifier.judges.rounding import REACH_OUTPUTS, Manner, RoundingJudge
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pairing.changed_weights import compare_weights
from poolsmith.verifier.pairing.counterparts import pair
from poolsmith.verifier.quantized import is_quantized
from poolsmith.verifier.result import NodeInfo, SiteCheck, Step, Verdict, VerifyResult

_MOST_WEIGHTS = 3
_INPUT_ULPS = 4
_MARGIN_DB = 12


class SameFunction(Checker):
    """B should compute what A does, but for rounding."""

    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, criteria: Criteria) -> None:
        super().__init__(a, b, criteria)
        self.judge = RoundingJudge(a, b, pair(a, b))
        self._kernel_judges = [KernelJudge(tested.on_cpu()) for tested in (a, b)]
        self._weights, self.lookups = compare_weights(self.judge.layers)
        self._proves_changes = False
        """Whether on some sample every changed node had real data to work on, and was right."""
        self._lost_to_chance = False
        """Whether random numbers made some outputs differ."""

    def faults_inside(self, feeds: Feeds) -> list[Finding]:
        findings = self._layers(feeds, Manner(each_alone=True), outputs_differ=True)
        return [finding for finding in findings if finding.mismatch]

    def completed(self, result: VerifyResult) -> VerifyResult:
        result, sites = super().completed(result), self.ledger.figures(SiteCheck)
        unconfirmed = len(self.a.native_nodes) + len(self.b.native_nodes)
        unconfirmed -= sum(site.kernel is not None for site in sites)
        if result.verdict is not Verdict.DIFFERENT:
            result = replace(result, notes=(*result.notes, *self._reservations(unconfirmed)))
        if result.equal and self._excused_db and any(map(is_quantized, self.a.nodes)):
            cosine = min(output.cosine for output in result.outputs if output.cosine is not None)
            moved = (
                " Last bits moved some quantised codes, so the outputs are not identical (their "
                f"cosine is {cosine:.6f}), but B is about as close to exact as A."
            )
            result = replace(result, summary=result.summary + moved)
        if result.equal and self._lost_to_chance:
            why = "the outputs differ, but they depend on random numbers, and no other node differs"
            result = replace(
                result, verdict=Verdict.INCONCLUSIVE, summary=f"Nothing was proved: {why}."
            )
        proved = self._proves_changes and not unconfirmed and not result.unreached
        return replace(
            result,
            holds=result.equal or (result.verdict is Verdict.INCONCLUSIVE and proved),
            steps=tuple(sorted(self.ledger.figures(Step), key=lambda step: step.position)),
            sites=tuple(sites),
        )

    def _reservations(self, unconfirmed: int) -> Iterator[str]:
        yield from self.ledger.notes()
        if unconfirmed and not has_library():
            yield "The library is missing, so the ai.poolsmith nodes ran as plain ONNX."
        elif unconfirmed:
            yield (
                f"{unconfirmed} of the ai.poolsmith nodes could not be run alone on their "
                "kernels: no sample reached them, or this library has no kernel for them."
            )
        for change in self._weights[:_MOST_WEIGHTS]:
            yield f"The {change}, but no sample showed an effect."

    def _layers(self, feeds: Feeds, manner: Manner, *, outputs_differ: bool) -> list[Finding]:
        if self.b.provider == CPU or not outputs_differ:
            return self.judge.examine(feeds, manner)
        # On another provider, even a node that is the same may give another result.
        judge = RoundingJudge(self.a, self.b, replace(self.judge.pairing, unchanged=set()))
        return judge.examine(feeds, replace(manner, deployed=True))

    def _cause_of_refusal(self, run: Run) -> Finding | None:
        return first_of(self.judge.examine(run.feeds, Manner()), *REACH_OUTPUTS, Kind.DILUTED)

    def _decide(self, run: Run, differing: Differing) -> Finding | None:
        edge, repeats = run.sample.edge, not self.looks or bool(differing)
        if edge and self._is_unsteady(run, differing):
            return None
        kernels = [f for j in self._kernel_judges for f in j.examine(run.feeds, repeats=repeats)]
        layers = self._layers(run.feeds, Manner(on_edge=bool(edge)), outputs_differ=bool(differing))
        self.looks += not edge
        origin = first_of(layers, *(REACH_OUTPUTS if differing else [Kind.FAULT]), Kind.DILUTED)
        faulty = first_of(kernels, Kind.FAULT)
        self.ledger.record(kernels)
        if origin or faulty or not edge:
            self.ledger.record(layers)
            self._proves_changes |= all(f.kind in (Kind.SOUND, Kind.ROUNDING) for f in layers)
        if faulty:
            return self._in_both(faulty)
        if not differing:
            return self._hidden_fault(layers, origin)
        if not origin:
            return self._judge_outputs(run, differing, first_of(layers, Kind.UNCHECKED), kernels)
        is_finite = all(judged.comparison.is_finite for judged in differing.values())
        if edge is Edge.MASKED and origin.kind is Kind.FILL and is_finite:
            self._warn(run, "the outputs differ", "the models only fill the row with other numbers")
            return None
        if not self.criteria.limits or self._has_failed:
            return origin
        key, judged = next(iter(differing.items()))
        self.remarks[f"Output '{''.join(key)}' fails: {judged.objection}."] = None
        return (self._costliest(run.feeds, key) if is_finite else None) or origin

    def _costliest(self, feeds: Feeds, key: Key) -> Finding | None:
        """Under a limit every layer may differ a little, so the first to do so says nothing."""
        faults = self.faults_inside(feeds)
        if len(faults) < 2 or not all(fault.figure for fault in faults) or self.b.provider != CPU:
            return None
        cost = costliest(self.judge, faults, feeds, self.outputs, key)
        if not cost or not (mismatch := cost[0].mismatch):
            return None
        return replace(cost[0], mismatch=replace(mismatch, blame=cost[1], is_costliest=True))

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
        if not (again := self._rerun(self.a, {**run.feeds, **moved}, deployed=True)):
            return False
        own = self.outputs.judge(run.expected, again).values()
        finite = (judged for judged in own if judged.comparison.is_finite)
        return worst_db(differing.values()) > worst_db(finite) - _MARGIN_DB

    def _hidden_fault(self, layers: list[Finding], origin: Finding | None) -> Finding | None:
        first = next((finding for finding in layers if finding.mismatch), None)
        if not first or not (inside := first.mismatch):
            return None
        is_strict = self.criteria.is_default
        if origin and origin.mismatch and is_strict and not is_fusion_spelled_out(first):
            hidden = "The outputs agree on this sample only because they hide this difference."
            blame = " ".join(filter(None, (origin.mismatch.blame, hidden)))
            return replace(origin, mismatch=replace(origin.mismatch, blame=blame))
        change = f" ({inside.changes[0]})" if inside.changes else ""
        effect = "with no effect on the outputs" if is_strict else "though the outputs pass"
        self.notes[f"Tensor '{inside.tensor}' differs inside{change}, {effect}."] = None
        return None

    def _judge_outputs(
        self, run: Run, differing: Differing, gap: Finding | None, kernels: list[Finding]
    ) -> Finding | None:
        """The outputs differ, although no changed node does."""
        loses_finite = any(judged.comparison.loses_finite for judged in differing.values())
        if departure := first_of(kernels, Kind.DEPARTURE, Kind.DROPPED_NAN):
            if not run.sample.edge or departure.kind is Kind.DROPPED_NAN or loses_finite:
                return self._in_both(departure)
            assert isinstance(departure.figure, SiteCheck)
            self._warn(
                run, "the outputs differ", f"only onnxruntime is off, at {departure.figure.node}"
            )
            return None
        if any(map(self.a.is_random, self.a.model.graph)) and not loses_finite:
            self._lost_to_chance = True
            return None
        if fusion := lost_fusion(self.judge, run.feeds):
            return fault_of(fusion)
        if self.criteria.is_default and not gap:
            # A fusion in A may lose digits on an edge, and honest 8-bit kernels are a code off.
            both = not run.sample.edge and not any(map(is_quantized, self.a.nodes))
            differing = self._arbitrate(run, differing, run.expected, run.actual, both=both)
        if not differing:
            return None
        if drift := first_of(kernels, Kind.DRIFT):
            return self._in_both(drift)
        blame = gap.note if gap else self._blame_outside(run, differing)
        fault = fault_of(self._at_output(differing), blame)
        return replace(fault, value=self.b.output(next(iter(differing))[0]))

    def _blame_outside(self, run: Run, differing: Differing) -> str:
        key = next(iter(differing))
        types = self.outputs.types[key[0]]
        for tested, ran in ((self.a, run.expected), (self.b, run.actual)):
            plain = self._rerun(tested, run.feeds)
            is_in_both = key in plain and key in ran
            if is_in_both and not compare(plain[key], ran[key], types=types).agrees:
                if tested.provider == CPU and (fusion := faulty_fusion(tested, run.feeds)):
                    return f"{fusion.blame} That is in {tested.label}; node by node, both agree."
                return (
                    "Stock onnxruntime is off: node by node the models agree, but its graph "
                    f"optimisations change this output in {tested.label}."
                )
        return "No single node is off: small differences add up."

    def _in_both(self, finding: Finding) -> Finding:
        """A kernel's finding, with the nodes that give its tensor in A and in B."""
        assert finding.value is not None
        assert finding.mismatch is not None
        in_a, value = self.judge.pairing.in_a, finding.value
        ours = next((ours for ours, theirs in in_a.items() if theirs is value), None)
        both = (value, ours) if value.graph is self.a.model.graph else (in_a.get(value), value)
        a, b = (NodeInfo.of(node) if v and (node := v.producer()) else None for v in both)
        mismatch = replace(finding.mismatch, tensor=str(value.name), node_a=a, node_b=b)
        return replace(finding, mismatch=mismatch)
