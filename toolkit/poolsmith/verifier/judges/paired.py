"""What the judges of paired layers share: a second try without the pairs that may be wrong."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from typing import Generic, TypeVar

import onnx_ir as ir

from poolsmith.specs import Array
from poolsmith.verifier.findings import Finding, Kind
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pairing.layers import Layer
from poolsmith.verifier.pieces import Tensors

AnyLayer = TypeVar("AnyLayer", bound=Layer)


class PairedJudge(ABC, Generic[AnyLayer]):
    def __init__(self, a: ModelUnderTest) -> None:
        self.a = a
        self._strays: frozenset[ir.Value] = frozenset()
        self.layers: list[AnyLayer] = []
        self.layers = self._plan(self._strays)

    @abstractmethod
    def own_error(self, layer: AnyLayer, truths: Tensors) -> Array:
        """What B's layer adds to A's result, when it is given A's tensors."""

    @abstractmethod
    def _plan(self, strays: Set[ir.Value]) -> list[AnyLayer]:
        """The layers, if these tensors of B have no counterpart. None, if that cannot be judged."""

    def _retried(self, judge: Callable[[list[AnyLayer]], list[Finding]]) -> list[Finding]:
        """Tensors were no counterparts if the layers round them are sound as a whole."""
        findings = judge(self.layers)
        doubtful = (finding.value for finding in findings if finding.is_doubtful)
        strays = {value for value in doubtful if value and not value.is_graph_output()}
        if not strays or not (layers := self._plan(self._strays | strays)):
            return findings
        readers = {layer.b.result for layer in self.layers if strays & layer.sources.keys()}
        again = judge(layers)
        if not _unsound(again) <= _unsound(findings) - strays - readers:
            return findings
        self._strays, self.layers = self._strays | strays, layers
        return again


def _unsound(findings: list[Finding]) -> set[ir.Value | None]:
    return {found.value for found in findings if found.mismatch or found.kind is Kind.UNCHECKED}
