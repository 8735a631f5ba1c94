"""One model: against itself without onnxruntime's optimisations, or against a reference."""

from dataclasses import replace
from typing import Any

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds, Sample
from poolsmith.runtime.sessions import CPU
from poolsmith.verifier.checks.checker import POOR_DB, Checker, Differing, Fault, Run
from poolsmith.verifier.checks.turns import Turns
from poolsmith.verifier.compare.outputs import Criteria, OutputTally, named_outputs
from poolsmith.verifier.compare.references import Reference
from poolsmith.verifier.compare.tensors import is_float
from poolsmith.verifier.compare.types import Arithmetic
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.result import VerifyResult
from poolsmith.verifier.trace.fusion import altering_fusion
from poolsmith.verifier.trace.optimized import faulty_fusion


class _OneModel(Checker):
    def __init__(self, deployed: ModelUnderTest, criteria: Criteria) -> None:
        self.deployed = deployed
        on_cpu = deployed if deployed.provider == CPU else deployed.part(deployed.model)
        arithmetic = Arithmetic.of(on_cpu)
        types = {
            str(value.name): arithmetic.types_in(on_cpu.region([value], ()))
            for value in on_cpu.model.graph.outputs
        }
        super().__init__(on_cpu, OutputTally(on_cpu, criteria, types), Turns(on_cpu))
        self._coarse = "the model computes in"

    def completed(self, result: VerifyResult) -> VerifyResult:
        return replace(result, notes=(*result.notes, *self.loosened(self._coarse)))

    def _fusion_fault(self, run: Run) -> Fault | None:
        fusion = faulty_fusion(self.a, run.feeds) if self.deployed is self.a else None
        return Fault(fusion) if fusion else None


class Optimizations(_OneModel):
    """A is the model with the optimisations off, and B the same with them on."""

    agreement = "The model gives the same with onnxruntime's optimisations on and off"
    difference = "onnxruntime's optimisations change the result"

    def __init__(self, deployed: ModelUnderTest, criteria: Criteria) -> None:
        super().__init__(deployed, criteria)
        self.turns.open(self.a, deployed=False)

    def first(self, feeds: Feeds) -> list[Any]:
        return self.turns.open(self.a, deployed=False)(feeds)

    def second(self, sample: Sample, feeds: Feeds, results: list[Any]) -> Run:
        outputs, optimized = self.a.model.graph.outputs, self.turns.open(self.a)
        expected = named_outputs(outputs, results)
        try:
            return Run(sample, feeds, expected, named_outputs(outputs, optimized(feeds)))
        except PoolsmithError as error:
            return Run(sample, feeds, expected, {}, error)

    def _decide(self, run: Run, differing: Differing) -> Fault | None:
        if differing and (fusion := altering_fusion(self.a, run.feeds)):
            return Fault(fusion)
        if differing and self.outputs.criteria.is_default:
            differing = self._arbitrate(run, differing, run.expected, run.actual, both=False)
        if not differing:
            return None
        blame = "No single fusion could be found that is off."
        return self._fusion_fault(run) or Fault(replace(self._at_output(differing), blame=blame))


class AgainstReference(_OneModel):
    agreement = "The model agrees with the reference"
    difference = "The model differs from the reference"
    sides = ("the reference", "the model")

    def __init__(self, deployed: ModelUnderTest, criteria: Criteria, reference: Reference) -> None:
        super().__init__(deployed, criteria)
        self._reference = reference
        self.turns.open(deployed)

    def first(self, feeds: Feeds) -> list[Any]:
        return self.turns.open(self.deployed)(feeds)

    def second(self, sample: Sample, feeds: Feeds, results: list[Any]) -> Run:
        actual = named_outputs(self.a.model.graph.outputs, results)
        expected = self._reference.outputs(feeds, actual)
        for name, dtype in self._reference.narrow.items():
            self.outputs.types[name].add(dtype)
            self._coarse = "the reference is in"
        self.remarks |= self._reference.notes
        given = {name for name, _ in expected}
        return Run(sample, feeds, expected, {k: x for k, x in actual.items() if k[0] in given})

    def _decide(self, run: Run, differing: Differing) -> Fault | None:
        # With no layers to compare, a model that amplifies rounding could be excused anything.
        is_poor = any(
            is_float(judged.comparison.expected) and (judged.measures.snr_db or 0) < POOR_DB
            for judged in differing.values()
        )
        if differing and self.outputs.criteria.is_default and not is_poor:
            differing = self._arbitrate(run, differing, run.actual, run.expected, both=True)
        if not differing:
            return None
        mismatch = self._at_output(differing)
        plain = self.outputs.judge(run.expected, self.plain_outputs(self.a, run.feeds))
        if not any(plain[key].objection for key in differing if key in plain):
            fault = self._fusion_fault(run)
            blame = "It agrees on the CPU with onnxruntime's optimisations off."
            mismatch = replace(
                mismatch, blame=f"{blame} {fault.mismatch.blame}" if fault else blame
            )
        return Fault(mismatch)
