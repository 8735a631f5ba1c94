"""Which constant of B stands for each weight of A."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import is_float

_MATCHED_VALUES = 4096


@dataclass(frozen=True)
class Stored:
    """A constant operand of B, as real numbers."""

    values: Array
    scales: Array | None = None
    """If it is quantised; they broadcast against the values."""
    is_bytes: bool = False
    is_transposed: bool = False

    def arrangements(self, shape: tuple[int, ...]) -> Iterator["Stored"]:
        """The ways to give it A's shape. Quantisers transpose some matrices."""
        values, scales = self.values, self.scales
        if values.shape == shape:
            yield self
        elif values.squeeze().shape == tuple(size for size in shape if size != 1):
            spread = None if scales is None else np.broadcast_to(scales, values.shape)
            reshaped = None if spread is None else spread.reshape(shape)
            yield replace(self, values=values.reshape(shape), scales=reshaped)
        if values.ndim > 1 and values.swapaxes(-1, -2).shape == shape:
            turned = scales.swapaxes(-1, -2) if scales is not None and scales.ndim else scales
            yield replace(self, values=values.swapaxes(-1, -2), scales=turned, is_transposed=True)


def match_weights(
    exact: Mapping[ir.Value, Array], in_b: Iterable[Stored]
) -> dict[ir.Value, Stored]:
    """Within one layer, nearest first. Each is given the shape of A's."""
    candidates = [
        (_distance(array, arranged.values), value, number, arranged)
        for number, stored in enumerate(in_b if exact else ())
        for value, array in exact.items()
        if is_float(array) == is_float(stored.values)
        for arranged in stored.arrangements(array.shape)
    ]
    matches: dict[ir.Value, Stored] = {}
    taken = set()
    for _, value, number, arranged in sorted(candidates, key=lambda candidate: candidate[0]):
        if value not in matches and number not in taken:
            matches[value] = arranged
            taken.add(number)
    return matches


def _distance(exact: Array, stored: Array) -> float:
    """From 0 to 1."""
    stride = exact.size // _MATCHED_VALUES | 1
    one, other = (np.nan_to_num(w.flat[::stride]).astype(np.float64) for w in (exact, stored))
    return float(np.abs(one - other).sum() / ((np.abs(one) + np.abs(other)).sum() or 1))
