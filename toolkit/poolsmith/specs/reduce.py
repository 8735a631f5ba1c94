"""The spec of a reduction. A global pool is a reduction over the spatial axes."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from poolsmith.errors import InvalidAttributeError
from poolsmith.specs.tensors import Shape


class ReduceKind(StrEnum):
    """Each value is the ONNX operator's name after "Reduce"; ONNX has Lp as a global pool only."""

    SUM = "Sum"
    MEAN = "Mean"
    MAX = "Max"
    MIN = "Min"
    PROD = "Prod"
    L1 = "L1"
    L2 = "L2"
    SUM_SQUARE = "SumSquare"
    LOG_SUM = "LogSum"
    LOG_SUM_EXP = "LogSumExp"
    LP = "Lp"


@dataclass(frozen=True)
class ReduceSpec:
    """A reduction over `axes`, which are kept sorted. With none, each element stands alone."""

    kind: ReduceKind
    input_shape: Shape
    axes: tuple[int, ...]
    keepdims: bool = True
    p: float = 2

    def __post_init__(self) -> None:
        if not self.p > 0:
            raise InvalidAttributeError("p", f"must be positive, got {self.p}")
        object.__setattr__(self, "axes", sorted_axes(self.axes, len(self.input_shape)))

    @property
    def output_shape(self) -> Shape:
        return tuple(
            1 if axis in self.axes else size
            for axis, size in enumerate(self.input_shape)
            if self.keepdims or axis not in self.axes
        )


def sorted_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """The axes counted from the front, each once."""
    distinct = set()
    for axis in axes:
        if not -rank <= axis < rank:
            raise InvalidAttributeError("axes", f"has {axis}, outside an input of rank {rank}")
        distinct.add(int(axis) % rank)
    return tuple(sorted(distinct))
