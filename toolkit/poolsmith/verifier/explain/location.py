"""Where in a tensor its errors lie."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import Comparison, errors_of

_MOST_CELLS = 48
"""A heat map's side."""


def locate(comparison: Comparison, channels_last: bool) -> str | None:
    if comparison.wrong is None or comparison.wrong.size < 2:
        return None
    wrong = _channels_first(comparison.wrong, channels_last)
    return "; ".join([*_narrow_axes(wrong), *_depth(wrong)]) or "all over the tensor"


def heat_map(comparison: Comparison, channels_last: bool) -> tuple[tuple[float, ...], ...]:
    """The largest error at each place on the last two axes, as a share of the largest of all."""
    if comparison.wrong is None or not comparison.max_error:
        return ()
    errors = _channels_first(errors_of(comparison.expected, comparison.actual), channels_last)
    while errors.ndim > 2 and errors.shape[-1] == 1:
        errors = errors[..., 0]
    plane = np.atleast_2d(errors)
    plane = plane.max(axis=tuple(range(plane.ndim - 2)))
    for axis, size in enumerate(plane.shape):
        plane = np.maximum.reduceat(plane, np.arange(0, size, -(-size // _MOST_CELLS)), axis)
    shares = np.isinf(plane) if np.isinf(plane).any() else plane / plane.max()
    return tuple(map(tuple, shares.astype(float).round(3).tolist()))


def _channels_first(array: Array, channels_last: bool) -> Array:
    return np.moveaxis(array, -1, 1) if channels_last and array.ndim > 2 else array


def _narrow_axes(wrong: Array) -> Iterator[str]:
    """Axes on which the errors keep to one index."""
    for axis, size in enumerate(wrong.shape):
        others = tuple(other for other in range(wrong.ndim) if other != axis)
        hit = np.flatnonzero(wrong.any(axis=others))
        is_batch = axis == 0 and wrong.ndim > 1
        if len(hit) == 1 and size > 1:
            noun = "batch item" if is_batch else "channel" if axis == 1 else None
            yield f"only in {noun} {hit[0]}" if noun else f"only at index {hit[0]} of axis {axis}"
        elif is_batch and len(hit) == size - 1 > 0 and hit[0] == 1:
            yield "in every batch item but the first"


def _depth(wrong: Array) -> Iterator[str]:
    """Whether the errors keep to the edges of the spatial axes, or away from them."""
    if wrong.ndim < 3:
        return
    plane = np.asarray(wrong.any(axis=(0, 1))).squeeze()
    if not plane.ndim or min(plane.shape) < 3 or np.count_nonzero(plane) < 2:
        return
    inwards = (np.minimum(np.arange(size), np.arange(size)[::-1]) for size in plane.shape)
    depths = reduce(np.minimum, np.ix_(*inwards))
    shallowest, deepest = depths[plane].min(), depths[plane].max()
    if shallowest > 0:
        yield "in the interior, away from the border"
    elif deepest < depths.max() and plane[depths == 0].mean() >= plane[depths > 0].mean():
        yield f"on the border, {deepest + 1} cell{'s' if deepest else ''} deep"
