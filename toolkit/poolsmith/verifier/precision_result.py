"""What the layers of a lower-precision copy were found to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

_MOST_LAYERS = 5


class Precision(StrEnum):
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    INT8 = "int8"


@dataclass(frozen=True)
class LayerNoise:
    """One layer of B on A's values, at its worst over the samples."""

    layer: str
    """The name of its main node in A, or of that node's result if the node has none."""
    op: str
    snr_db: float
    """A's result over the layer's own error, the rounding of its inputs included."""
    excess_db: float
    """Its error over the noise that the precision predicts."""
    remark: str | None = None
    """Why it is noisy, where more can be said than that it rounds."""

    def __str__(self) -> str:
        remark = f": {self.remark}" if self.remark else ""
        return f"{self.snr_db:.1f} dB in {self.op} '{self.layer}'{remark}"


@dataclass(frozen=True)
class PrecisionReport:
    precision: Precision
    layers: tuple[LayerNoise, ...] = ()
    """Every layer that rounds, noisiest first."""
    notes: tuple[str, ...] = ()

    def rows(self) -> Iterator[tuple[str, str]]:
        """A label and a text for each line of the result's table."""
        for index, layer in enumerate(self.layers[:_MOST_LAYERS]):
            yield "" if index else "noisiest", str(layer)
