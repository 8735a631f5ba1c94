"""Operators with long sums, in which stock loses digits and for which it has no float64 kernel."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from poolsmith.specs import Array

_Attributes = Mapping[str, Any]


def _global_average(_: _Attributes, x: Array) -> Array:
    return np.asarray(x.mean(tuple(range(2, x.ndim)), keepdims=True))


def _global_norm(attributes: _Attributes, x: Array) -> Array:
    p = attributes.get("p", 2)
    return np.asarray((np.abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p))


def _group_norm(attributes: _Attributes, x: Array, scale: Array, bias: Array) -> Array:
    groups = x.reshape(len(x), attributes.get("num_groups", x.shape[1]), -1)
    centred = groups - groups.mean(-1, keepdims=True)
    variance = np.square(centred).mean(-1, keepdims=True)
    normal = centred / np.sqrt(variance + attributes.get("epsilon", 1e-5))
    # Before opset 21, the scale and the bias are by group rather than by channel.
    scaled = normal.reshape(len(x), len(scale), -1) * scale[:, None] + bias[:, None]
    return np.asarray(scaled.reshape(x.shape))


FORMULAS: dict[str, Callable[..., Array]] = {
    "GlobalAveragePool": _global_average,
    "GlobalLpPool": _global_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
}
"""`(attributes, *inputs) -> output`, for inputs in float64 that are not empty."""
