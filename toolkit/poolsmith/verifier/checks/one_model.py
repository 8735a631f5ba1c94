"""One model: against itself without onnxruntime's optimisations, or against a reference."""

from typing import Any

from poolsmith.runtime.inputs import Feeds, Sample
from poolsmith.verifier.checks.checker import POOR_DB, Checker, Differing, Run, fault_of
from poolsmith.verifier.compare.outputs import Criteria, named_outputs
from poolsmith.verifier.compare.references import Reference
from poolsmith.verifier.compare.tensors import is_float
from poolsmith.verifier.findings import Finding
from poolsmith.verifier.judges.fusions import altered_codes, faulty_fusion
from poolsmith.verifier.model_under_test import ModelUnderTest, Runner


class Optimizations(Checker):
    """A is the model with the optimisations off, and B the same with them on."""

    agreement = "The model gives the same with onnxruntime's optimisations on and off"
    difference = "onnxruntime's optimisations change the result"

    def runner(self) -> Runner:
        return self.turns.open(self.a, deployed=False)

    def _decide(self, run: Run, differing: Differing) -> Finding | None:
        if differing and (altered := altered_codes(self.a, run.feeds)):
            return fault_of(next(iter(altered.values())))
        if differing and self.criteria.is_default:
            differing = self._arbitrate(run, differing, run.expected, run.actual, both=False)
        if not differing:
            return None
        if fusion := faulty_fusion(self.a, run.feeds):
            return fault_of(fusion)
        return fault_of(self._at_output(differing), "No single fusion could be found that is off.")


class AgainstReference(Checker):
    agreement = "The model agrees with the reference"
    difference = "The model differs from the reference"
    sides = ("the reference", "the model")

    def __init__(self, deployed: ModelUnderTest, criteria: Criteria, reference: Reference) -> None:
        super().__init__(deployed.on_cpu(), deployed, criteria)
        self._reference = reference

    def runner(self) -> Runner:
        return self.turns.open(self.b)

    def second(self, sample: Sample, feeds: Feeds, results: list[Any]) -> Run:
        actual = named_outputs(self.a.model.graph.outputs, results)
        expected = self._reference.outputs(feeds, actual)
        for name, dtype in self._reference.narrow.items():
            self.outputs.types[name].add(dtype)
        self.remarks |= self._reference.notes
        given = {name for name, _ in expected}
        return Run(sample, feeds, expected, {k: x for k, x in actual.items() if k[0] in given})

    def _decide(self, run: Run, differing: Differing) -> Finding | None:
        # With no layers to compare, a model that amplifies rounding could be excused anything.
        is_poor = any(
            is_float(judged.comparison.expected) and (judged.measures.snr_db or 0) < POOR_DB
            for judged in differing.values()
        )
        if differing and self.criteria.is_default and not is_poor:
            differing = self._arbitrate(run, differing, run.actual, run.expected, both=True)
        if not differing:
            return None
        plain = self.outputs.judge(run.expected, self._rerun(self.a, run.feeds))
        if any(plain[key].objection for key in differing if key in plain):
            return fault_of(self._at_output(differing))
        fusion = faulty_fusion(self.a, run.feeds) if self.a is self.b else None
        blame = "It agrees on the CPU with onnxruntime's optimisations off."
        return fault_of(self._at_output(differing), f"{blame} {fusion.blame}" if fusion else blame)
