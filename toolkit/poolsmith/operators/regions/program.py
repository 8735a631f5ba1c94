"""A region's program, and its stored text. custom_ops/region/program.cc checks it in full."""

from dataclasses import dataclass
from typing import Self

from onnx_ir import DataType

from poolsmith.errors import InvalidAttributeError
from poolsmith.operators.regions.primitives import FOLDS, MAPS, POOLS

MAX_STATEMENTS = 512
MAX_INPUTS = 128
MAX_OUTPUTS = 16

_HEADER = "version 1"
_OPERAND_COUNTS = {
    **dict.fromkeys(("input", "input_sizes", "constant", "sizes"), 0),
    **dict.fromkeys(("shape", "transpose", "squeeze", "unsqueeze", "output"), 1),
    **dict.fromkeys((*FOLDS, *POOLS), 1),
    **dict.fromkeys(("reshape", "expand"), 2),
    **{name: count for name, (count, _) in MAPS.items()},
}


@dataclass(frozen=True, slots=True)
class Statement:
    """Defines the value whose number is its own position."""

    name: str
    operands: tuple[int, ...] = ()
    integers: tuple[int, ...] = ()

    def __str__(self) -> str:
        return " ".join(map(str, (self.name, *self.operands, *self.integers)))


@dataclass(frozen=True)
class Program:
    statements: tuple[Statement, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        header, *lines = text.split(";")
        if header != _HEADER:
            raise InvalidAttributeError("program", f"does not start with '{_HEADER}'")
        return cls(tuple(map(_statement, lines, range(len(lines)))))

    @property
    def output_types(self) -> tuple[DataType, ...]:
        return tuple(DataType(s.integers[0]) for s in self.statements if s.name == "output")

    def __str__(self) -> str:
        return ";".join(map(str, (_HEADER, *self.statements)))


def _statement(line: str, position: int) -> Statement:
    name, *words = line.split(" ")
    try:
        count, numbers = _OPERAND_COUNTS[name], tuple(map(int, words))
        if len(numbers) < count or not all(0 <= each < position for each in numbers[:count]):
            raise ValueError(line)
        if name == "output":
            (dtype,) = numbers[count:]
            DataType(dtype)
    except (KeyError, ValueError) as error:
        raise InvalidAttributeError("program", f"is invalid at statement {position}") from error
    return Statement(name, numbers[:count], numbers[count:])
