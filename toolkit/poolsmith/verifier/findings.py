"""What a judge says of one layer on one sample, and what is kept of that over all samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

import onnx_ir as ir

from poolsmith.verifier.result import LayerNoise, Mismatch, SiteCheck, Step

Figure = Step | SiteCheck | LayerNoise
_Figure = TypeVar("_Figure", bound=Figure)


class Kind(Enum):
    SOUND = auto()
    FAULT = auto()
    UNCHECKED = auto()
    """The judge could not go on."""
    BLANK = auto()
    """It agrees, but holds no finite value, which proves nothing."""
    ROUNDING = auto()
    """It is beyond the tolerance, but as close to float64 as A is."""
    UNDONE = auto()
    """It differs, and a later node makes up for that."""
    DILUTED = auto()
    """It differs clearly, and fades at a node that would miss any other error of its size too."""
    FAINT = auto()
    """It differs up to the outputs, but by too little to overrule them if they agree."""
    FILL = auto()
    """Both models mask the places that differ, each with a finite number of its own."""
    DRIFT = auto()
    """Stock onnxruntime loses digits in a long sum, which our kernel keeps."""
    DEPARTURE = auto()
    """Stock onnxruntime computes something else than the ONNX text says."""
    DROPPED_NAN = auto()
    """It does so because it is given a NaN."""
    CLIPPED = auto()
    """Its codes cannot hold its values, on a sample that they were not calibrated for."""


@dataclass(eq=False)
class Finding:
    kind: Kind
    value: ir.Value | None = None
    """The value of either model at which it shows."""
    mismatch: Mismatch | None = None
    figure: Figure | None = None
    note: str = ""
    """What is said of it if the models do not differ."""
    is_doubtful: bool = False
    """The tensor may only have been paired wrongly."""


def first_of(findings: Iterable[Finding], *kinds: Kind) -> Finding | None:
    return next((finding for finding in findings if finding.kind in kinds), None)


class Ledger:
    """The first note on each kind of finding, and the worst figure of each layer."""

    def __init__(self) -> None:
        self.kinds: set[Kind] = set()
        self._is_blank: dict[ir.Value, bool] = {}
        self._notes: dict[Kind, str] = {}
        self._worst: dict[object, Figure] = {}

    def record(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.kinds.add(finding.kind)
            if finding.value and self._is_blank.get(finding.value, True):
                self._is_blank[finding.value] = finding.kind is Kind.BLANK
            if finding.note:
                self._notes.setdefault(finding.kind, finding.note)
            if figure := finding.figure:
                key = type(figure), finding.value, getattr(figure, "node", None)
                self._worst[key] = max(self._worst.get(key, figure), figure, key=badness)

    def figures(self, kind: type[_Figure]) -> list[_Figure]:
        return [figure for figure in self._worst.values() if isinstance(figure, kind)]

    def blank(self) -> list[ir.Value]:
        """The layers' results that have never held a finite value."""
        return [value for value, is_blank in self._is_blank.items() if is_blank]

    def notes(self) -> list[str]:
        return list(self._notes.values())


def badness(figure: Figure) -> tuple[float, ...]:
    if isinstance(figure, SiteCheck):
        return figure.culprit is not None, figure.native_error or 0.0
    return (figure.excess if isinstance(figure, Step) else -figure.snr_db,)
