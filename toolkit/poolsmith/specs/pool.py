"""The spec of a pool: windows over the spatial axes, and what is taken of each."""

from dataclasses import dataclass
from enum import StrEnum

from poolsmith.errors import InvalidAttributeError
from poolsmith.specs.tensors import Shape
from poolsmith.specs.window import Window


class PoolKind(StrEnum):
    MAX = "max"
    AVERAGE = "average"
    LP = "lp"


@dataclass(frozen=True)
class PoolSpec:
    """A pool over `[batch, channels, spatial...]`, or `[batch, spatial..., channels]`.

    SAME padding becomes explicit on every axis whose size allows it.
    """

    kind: PoolKind
    input_shape: Shape
    windows: tuple[Window, ...]
    channels_last: bool = False
    count_include_pad: bool = False
    p: float = 2

    def __post_init__(self) -> None:
        if not self.windows or len(self.windows) != len(self.input_shape) - 2:
            raise InvalidAttributeError(
                "kernel_shape",
                f"has {len(self.windows)} values, but the input has rank {len(self.input_shape)}: "
                "it needs one for each axis other than batch and channels",
            )
        if not self.p > 0:
            raise InvalidAttributeError("p", f"must be positive, got {self.p}")
        resolved = tuple(map(Window.resolved, self.windows, self.spatial_shape))
        object.__setattr__(self, "windows", resolved)

    @property
    def spatial_axes(self) -> range:
        first = 1 if self.channels_last else 2
        return range(first, first + len(self.windows))

    @property
    def spatial_shape(self) -> Shape:
        return tuple(self.input_shape[axis] for axis in self.spatial_axes)

    @property
    def output_shape(self) -> Shape:
        shape = list(self.input_shape)
        for axis, window in zip(self.spatial_axes, self.windows, strict=True):
            shape[axis] = window.output_size(shape[axis])
        return tuple(shape)
