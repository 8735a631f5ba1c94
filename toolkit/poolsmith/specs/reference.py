"""The answer that every kernel is held to: plain NumPy, written to be read rather than fast.

Floats are computed and returned in float64. Integer results are exact, and wrap in the input's
type; those that need a division, a root or a logarithm are truncated.
"""

from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from poolsmith.specs.pool import PoolKind, PoolSpec
from poolsmith.specs.reduce import ReduceKind, ReduceSpec
from poolsmith.specs.tensors import Array
from poolsmith.specs.window import Window


def evaluate(spec: PoolSpec | ReduceSpec, x: Array) -> Array:
    """Apply `spec` to `x`, whose sizes stand in for any symbolic ones."""
    if x.dtype.kind not in "biu":
        x = x.astype(np.float64)
    with np.errstate(all="ignore"):
        result = _pool(spec, x) if isinstance(spec, PoolSpec) else _reduce(spec, x)
        return np.asarray(result).astype(x.dtype)


def max_indices(spec: PoolSpec, x: Array, *, column_major: bool = False) -> Array:
    """Where in the flattened `x` each maximum is: the first NaN, else the first largest cell.

    A window with no data gives -1.
    """
    sizes = x.shape[2:]
    cells = np.arange(prod(sizes)).reshape(sizes, order="F" if column_major else "C")
    planes = np.arange(prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(sizes))
    places = planes * prod(sizes) + cells
    maxima = evaluate(spec, x)
    found = np.full(maxima.shape, -1, np.int64)
    for taps in product(*map(_taps, spec.windows, sizes)):
        values, place = x, places
        for axis, positions in enumerate(taps, start=2):
            values, place = _take(values, positions, axis, 0), _take(place, positions, axis, -1)
        found = np.where((found < 0) & ((values == maxima) | np.isnan(values)), place, found)
    return found


def _pool(spec: PoolSpec, x: Array) -> Array:
    if spec.kind is PoolKind.MAX:
        return _fold_windows(spec, x, np.maximum, _extreme(x, lowest=True))
    x = x.astype(np.float64)
    if spec.kind is PoolKind.LP:
        return _fold_windows(spec, np.abs(x) ** spec.p, np.add, 0) ** (1 / spec.p)
    means = _fold_windows(spec, x, np.add, 0)
    divisors = np.ones(())
    for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
        size = x.shape[axis]
        before, after = window.explicit_pads(size) if spec.count_include_pad else (0, 0)
        taps = _taps(window, size)
        counted = ((taps >= -before) & (taps < size + after)).sum(axis=0)
        divisors = divisors * _along(counted, axis, x.ndim)
    return np.asarray(means / divisors)


def _fold_windows(spec: PoolSpec, x: Array, combine: np.ufunc, identity: Any) -> Array:
    for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
        x = reduce(combine, (_take(x, tap, axis, identity) for tap in _taps(window, x.shape[axis])))
    return x


def _taps(window: Window, size: int) -> Array:
    """`[tap, window]`: the input position that each tap of each window reads."""
    starts = np.arange(window.count(size)) * window.stride - window.explicit_pads(size)[0]
    return np.add.outer(np.arange(window.kernel) * window.dilation, starts)


def _take(x: Array, positions: Array, axis: int, outside: Any) -> Array:
    inside = (positions >= 0) & (positions < x.shape[axis])
    taken = np.full((*x.shape[:axis], len(positions), *x.shape[axis + 1 :]), outside, x.dtype)
    taken[(slice(None),) * axis + (inside,)] = x.take(positions[inside], axis)
    return taken


def _along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape((len(values),) + (1,) * (rank - axis - 1))


def _extreme(x: Array, *, lowest: bool) -> Any:
    if x.dtype.kind == "b":
        return not lowest
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min if lowest else np.iinfo(x.dtype).max
    return -np.inf if lowest else np.inf


def _reduce(spec: ReduceSpec, x: Array) -> Any:
    over: dict[str, Any] = {"axis": spec.axes, "keepdims": spec.keepdims}
    real = x.astype(np.float64)
    match spec.kind:
        case ReduceKind.MAX:
            return x.max(initial=_extreme(x, lowest=True), **over)
        case ReduceKind.MIN:
            return x.min(initial=_extreme(x, lowest=False), **over)
        case ReduceKind.SUM:
            return x.sum(**over)
        case ReduceKind.PROD:
            return x.prod(**over)
        case ReduceKind.L1:
            return np.abs(x).sum(**over)
        case ReduceKind.SUM_SQUARE:
            return np.square(x).sum(**over)
        case ReduceKind.MEAN:
            total, count = x.sum(**over), prod(x.shape[axis] for axis in spec.axes)
            count = max(count, 1)  # The mean of no cells is 0, as in onnxruntime.
            if x.dtype.kind == "f":
                return total / np.float64(count)
            return (total - np.fmod(total, count)) // count
        case ReduceKind.L2:
            return np.sqrt(np.square(real).sum(**over))
        case ReduceKind.LP:
            return (np.abs(real) ** spec.p).sum(**over) ** (1 / spec.p)
        case ReduceKind.LOG_SUM:
            return np.log(real.sum(**over))
        case ReduceKind.LOG_SUM_EXP:
            peak = real.max(spec.axes, keepdims=True, initial=-np.inf)
            shift = np.where(np.isfinite(peak), peak, 0)
            total = np.exp(real - shift).sum(**over)
            return np.log(total) + shift.reshape(total.shape)
