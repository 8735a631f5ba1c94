"""One spatial axis of a ported pool, with the freedoms that ONNX's windows do not have."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Final, Literal, Self

from poolsmith.graph.builder import Size, at_least
from poolsmith.specs import Dim, Window

SAME: Final = "SAME_UPPER"


class Rounding(Enum):
    """How `(padded size - kernel) / stride` becomes a whole number."""

    FLOOR = auto()
    CEIL = auto()
    HALF_UP = auto()


@dataclass(frozen=True)
class Count:
    """Every system counts `max(least, (size + offset) // step)` windows. No step: just `least`."""

    offset: int
    step: int | None
    least: int = 0

    @property
    def relies_on_least(self) -> bool:
        """Whether some input has windows only thanks to `least`."""
        return self.step is None or self.least > max(0, (1 + self.offset) // self.step)

    def of(self, size: Size) -> Size:
        if self.step is None:
            return self.least
        return at_least(size + self.offset, self.least * self.step) // self.step

    def of_dim(self, size: Dim) -> Dim:
        if self.step is None:
            return self.least
        surplus = self.offset - self.step + 1
        counting_alike = Window(1 + max(0, -surplus), self.step, pads=(0, max(0, surplus)))
        count = counting_alike.output_size(size)
        if isinstance(count, int):
            return max(self.least, count)
        return f"max({self.least}, {count})" if count and self.relies_on_least else count


@dataclass(frozen=True)
class Axis:
    """Window `o` starts at `o * stride - pads[0]`, and `count` says how many there are.

    Pads may be negative, which crops. A window may be empty, or overhang the pads.
    """

    size: Dim
    kernel: int
    stride: int
    pads: tuple[int, int] | Literal["SAME_UPPER"]
    count: Count
    dilation: int = 1

    @classmethod
    def padded(
        cls,
        size: Dim,
        kernel: int,
        stride: int,
        pads: tuple[int, int],
        rounding: Rounding = Rounding.FLOOR,
        dilation: int = 1,
    ) -> Self:
        """`rounding((padded size - kernel) / stride) + 1` windows, of which none is dropped."""
        bias = {Rounding.FLOOR: 0, Rounding.CEIL: stride - 1, Rounding.HALF_UP: stride // 2}
        offset = sum(pads) - _extent(kernel, dilation) + stride + bias[rounding]
        return cls(size, kernel, stride, pads, Count(offset, stride), dilation)

    @classmethod
    def same(cls, size: Dim, kernel: int, stride: int, dilation: int = 1) -> Self:
        """`ceil(size / stride)` windows, with any odd pad at the end."""
        pads = Window(max(kernel, 1), stride, dilation, SAME).resolved(size).pads
        count = Count(stride - 1, stride)
        return cls(size, kernel, stride, SAME if isinstance(pads, str) else pads, count, dilation)

    def dropping_last(self) -> Self:
        """Without the last window, if that starts after the data."""
        starting_in_data = self.before + self.stride - 1
        offset = max(min(self.count.offset, starting_in_data), self.count.offset - self.stride)
        return replace(self, count=replace(self.count, offset=offset))

    @property
    def extent(self) -> int:
        return _extent(self.kernel, self.dilation)

    @property
    def output_size(self) -> Dim:
        return self.count.of_dim(self.size)

    @property
    def before(self) -> int:
        """The pad before the data. SAME that waits for a size empties no window, and counts 0."""
        return 0 if self.pads == SAME else self.pads[0]

    @property
    def after(self) -> int:
        return 0 if self.pads == SAME else self.pads[1]

    @property
    def reach(self) -> int | None:
        """How far the last window ends past the data: at most, if the size is symbolic."""
        if isinstance(self.size, int) and isinstance(windows := self.output_size, int):
            return (windows - 1) * self.stride + self.extent - self.before - self.size
        if self.count.step != self.stride:
            return None
        return self.count.offset - self.stride + self.extent - self.before

    @property
    def windows_before_data(self) -> int:
        windows = max(0, (self.before - self.extent) // self.stride + 1)
        return min(windows, self.output_size) if isinstance(self.output_size, int) else windows

    @property
    def may_start_after_data(self) -> bool:
        if self.count.step is None:
            return False
        return self.reach is None or self.reach >= self.extent

    def window(self) -> Window | None:
        """The same windows, if a stock pool can place them and each of them has data."""
        if self.pads == SAME:
            # With a shorter kernel the pad total can be negative, which stock does not clamp.
            safe = self.kernel >= self.stride
            return Window(self.kernel, self.stride, pads=SAME) if safe else None
        reach, known = self.reach, isinstance(self.size, int)
        if reach is None or not self.kernel or self.output_size == 0 or self.size == 0:
            return None
        if not known and self.count.relies_on_least:
            return None
        slack = self.stride - 1 if known else 0
        after = self.after if reach <= self.after <= reach + slack else max(reach, 0)
        if after > reach + slack or not all(0 <= pad < self.kernel for pad in (self.before, after)):
            return None
        return Window(self.kernel, self.stride, self.dilation, (self.before, after))


def _extent(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1 if kernel else 0
