"""Runs two models as they would be deployed."""

from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds, Sample
from poolsmith.verifier.checks.checker import Checker, Run
from poolsmith.verifier.checks.turns import Turns
from poolsmith.verifier.compare.outputs import Criteria, OutputTally, named_outputs
from poolsmith.verifier.compare.types import Arithmetic, coarsest, is_quantized
from poolsmith.verifier.model_under_test import ModelUnderTest


class TwoModels(Checker):
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, criteria: Criteria) -> None:
        self.b = b
        types: dict[str, set[ir.DataType]] = {str(v.name): set() for v in a.model.graph.outputs}
        self._coarsest = {}
        for tested in (a, b):
            arithmetic = Arithmetic.of(tested)
            self._coarsest[tested.label] = coarsest(arithmetic.types)
            for value in tested.model.graph.outputs:
                types[str(value.name)] |= arithmetic.types_in(tested.region([value], ()))
        super().__init__(a, OutputTally(a, criteria, types), Turns(a, b))
        own, theirs = self._coarsest.values()
        if is_quantized(b) and not is_quantized(a):
            self.narrower = "8 bits"
        elif own and coarsest([own, theirs]) is not own:
            self.narrower = str(theirs).lower()
        self.turns.open(a)

    def second(self, sample: Sample, feeds: Feeds, results: list[Any]) -> Run:
        expected = named_outputs(self.a.model.graph.outputs, results)
        run_b = self.turns.open(self.b)
        try:
            actual = named_outputs(self.b.model.graph.outputs, run_b(feeds))
        except PoolsmithError as error:
            return Run(sample, feeds, expected, {}, error)
        return Run(sample, feeds, expected, actual)

    def who_computes_coarsely(self) -> str:
        dtype = coarsest(self._coarsest.values())
        labels = [label for label, own in self._coarsest.items() if own is dtype]
        return "both models compute in" if len(labels) > 1 else f"{labels[0]} computes in"
