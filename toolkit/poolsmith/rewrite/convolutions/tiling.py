"""Chooses Winograd's tile for each axis of a convolution, by an estimate of its time.

Times are in cycles of a core with 16 lanes. They need only rank tilings, and tell a clear gain from
a loss, so they do not depend on the machine: `convert` writes the same file everywhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import prod

from poolsmith.specs import Window

# How many times the rounding error of a direct sum grows, by the number of points along an axis.
_ERROR_GROWTH = {1: 1.0, 3: 1.1, 4: 1.4, 5: 1.9, 6: 2.7, 7: 3.8}
_MOST_ERROR_GROWTH = 7.5
"""That leaves a convolution a tenth to a fifth of the error that `verify` allows. The short sums of
a few channels round less, and may grow twice as much."""
_LEAST_SAVING = 0.3
"""Of the multiplications. Less would be lost as soon as some tiles had to be redone."""

_LANES = 16
_FEW_CHANNELS = _LANES // 2
"""Up to here, the kernel fills its vectors with the channels of several branches."""
_PRODUCTS_PER_CYCLE = 24
_WEIGHTS_PER_CYCLE = 2
"""From memory. Each is used once for every tile of a block, so few tiles wait for them."""
_TILES_PER_BLOCK = 64
_CACHED_WEIGHTS = 160_000
_CYCLES_PER_POINT = 6
_CYCLES_PER_CELL = 14
"""Both are for one vector, on its way in or out."""
_CYCLES_PER_LANE = 2.5
_CYCLES_PER_CALL = 5_000
_STOCK_CYCLES_PER_GATHERED_TAP = 0.25
"""Except in 2-D, onnxruntime copies every window out before it multiplies."""


@dataclass(frozen=True)
class AxisTiling:
    """`tile` results at a time, from branches of `taps` weights that lie a stride apart."""

    window: Window
    tile: int
    taps: int

    @property
    def points(self) -> int:
        return self.tile + self.taps - 1

    @property
    def branch_lengths(self) -> list[int]:
        kernel, stride = self.window.kernel, self.window.stride
        phases = (len(range(first, kernel, stride)) for first in range(stride))
        return [min(self.taps, n - done) for n in phases for done in range(0, n, self.taps)]

    @property
    def products(self) -> int:
        """A branch that lacks its last tap needs no product at the last point."""
        return sum(self.points - (length < self.taps) for length in self.branch_lengths)

    def count(self, results: int) -> int:
        """The results of one tile lie a dilation apart."""
        dilation = self.window.dilation
        return _ceil_div(results, self.tile * dilation) * min(dilation, results)


@dataclass(frozen=True)
class Work:
    """One group of a convolution."""

    windows: tuple[Window, ...]
    channels_in: int
    channels_out: int
    batch: int
    results: tuple[int, ...]

    @property
    def stock_cycles(self) -> float:
        taps = self.channels_in * prod(window.kernel for window in self.windows)
        gathering = 0 if len(self.windows) == 2 else _STOCK_CYCLES_PER_GATHERED_TAP
        cells = self.batch * prod(self.results)
        return self._multiplying(cells, taps) + cells * taps * gathering

    def cycles(self, axes: tuple[AxisTiling, ...]) -> float:
        tiles = self.batch * prod(map(AxisTiling.count, axes, self.results))
        points = prod(axis.points for axis in axes)
        branches = [len(axis.branch_lengths) for axis in axes]
        lines = prod(axis.points for axis in axes[:-1]) * axes[-1].tile
        if self.channels_in <= _FEW_CHANNELS:
            depth = points * (lanes := self.channels_in * prod(branches))
            slabs_in, reading = _slabs(lanes), lines * lanes * _CYCLES_PER_LANE
        else:
            depth = self.channels_in * prod(axis.products for axis in axes)
            slabs_in = _slabs(self.channels_in) * prod(branches)
            reading = lines * axes[-1].window.stride * slabs_in / branches[-1] * _CYCLES_PER_CELL
        transforming = (slabs_in + _slabs(self.channels_out)) * points * _CYCLES_PER_POINT
        writing = prod(axis.tile for axis in axes) * _slabs(self.channels_out) * _CYCLES_PER_CELL
        per_tile = reading + transforming + writing
        return _CYCLES_PER_CALL + self._multiplying(tiles, depth) + tiles * per_tile

    def _multiplying(self, rows: int, depth: int) -> float:
        weights = depth * _slabs(self.channels_out) * _LANES
        computing = rows * weights / _PRODUCTS_PER_CYCLE
        passes = 1 if weights <= _CACHED_WEIGHTS else _ceil_div(rows, _TILES_PER_BLOCK)
        fetching = passes * weights / _WEIGHTS_PER_CYCLE
        return max(computing, fetching) + min(computing, fetching) / 3  # They overlap in part.


@lru_cache(maxsize=1024)  # A large graph repeats a few layers many times.
def best_tiling(work: Work) -> tuple[AxisTiling, ...]:
    tilings = product(*map(_tilings_along, work.windows))
    limit = _MOST_ERROR_GROWTH * (2 if work.channels_in <= _FEW_CHANNELS else 1)
    accurate = (axes for axes in tilings if prod(_ERROR_GROWTH[a.points] for a in axes) <= limit)
    return min(filter(_is_direct_or_saves_enough, accurate), key=work.cycles)


def _is_direct_or_saves_enough(axes: tuple[AxisTiling, ...]) -> bool:
    share = prod(axis.products / (axis.tile * axis.window.kernel) for axis in axes)
    return share <= 1 - _LEAST_SAVING or all(axis.points == 1 for axis in axes)


def _tilings_along(window: Window) -> Iterator[AxisTiling]:
    yield AxisTiling(window, 1, 1)
    longest = _ceil_div(window.kernel, window.stride)
    for tile, taps in product(range(2, max(_ERROR_GROWTH)), repeat=2):
        is_even_cut = taps == _ceil_div(longest, _ceil_div(longest, taps))
        if is_even_cut and tile + taps - 1 in _ERROR_GROWTH:
            yield AxisTiling(window, tile, taps)


def _slabs(channels: int) -> int:
    return _ceil_div(channels, _LANES)


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)
