"""Sessions of whole models. Those of large models take turns in memory."""

from poolsmith.runtime.weight_store import LARGE_BYTES, weight_bytes
from poolsmith.verifier.model_under_test import ModelUnderTest, Runner


class Turns:
    def __init__(self, *models: ModelUnderTest) -> None:
        self.are_needed = any(weight_bytes(tested.model) > LARGE_BYTES for tested in models)
        self._open: dict[tuple[ModelUnderTest, bool], Runner] = {}

    def open(self, tested: ModelUnderTest, *, deployed: bool = True) -> Runner:
        """The caller must not keep it."""
        if (tested, deployed) not in self._open:
            self.release()
            self._open[tested, deployed] = tested.open_whole(deployed=deployed)
        return self._open[tested, deployed]

    def release(self) -> None:
        if self.are_needed:
            self._open.clear()
