"""Runs each layer of B on A's values, and holds its error against the predicted noise."""

from poolsmith.runtime.inputs import Feeds
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision_result import Precision, PrecisionReport
from poolsmith.verifier.result import Mismatch


class LayerJudge:
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, precision: Precision) -> None:
        self.a, self.b, self.precision = a, b, precision

    def examine(self, feeds: Feeds, *, generated: bool) -> list[Mismatch]:
        """The layers whose error the precision does not explain, in the order of the graph."""
        raise NotImplementedError

    def report(self) -> PrecisionReport:
        return PrecisionReport(self.precision)
