"""A result is excused only if it is about as close to float64 as the model's own can be."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from math import inf
from typing import Any

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.specs import Array
from poolsmith.verifier.arbiter.float64 import Float64
from poolsmith.verifier.arbiter.rounding import Rounding
from poolsmith.verifier.compare.outputs import Key, Outputs, named_outputs
from poolsmith.verifier.compare.tensors import DEFAULT_TOLERANCE, compare, errors_of, is_float
from poolsmith.verifier.compare.types import coarsest
from poolsmith.verifier.model_under_test import GraphSlice

Witness = Callable[[], Outputs]
"""Runs the part in its own precision."""

_MARGIN = 4
_ULPS = 4
_ULPS_OF_MODELS = 16
"""A whole model has fused kernels, and a chance flip of an 8-bit code must be likelier than B's."""
_ULPS_OF_CHOICES = 64
"""Indices and comparisons move only near a tie, so a wider reach excuses little more."""
_DRAWS = ((1, 0), (-1, 0), (1, 1), (-1, 1))


class Arbiter:
    """For one part of a model, on one set of inputs. Nothing is computed until it is asked."""

    def __init__(
        self,
        float64: Float64,
        part: GraphSlice,
        tensors: Mapping[ir.Value, Any],
        *,
        whole: bool = False,
    ) -> None:
        """A `whole` model is judged by the size of all errors, wherever they lie: one code that
        flips early changes everything after it. A part is judged value by value."""

        failures: list[PoolsmithError] = []

        @cache
        def compute(ulps: float, seed: int, dtype: ir.DataType | None) -> Outputs:
            rounding = Rounding(ulps, seed, dtype) if ulps else None
            try:
                results = float64.run(part, tensors, rounding)
            except PoolsmithError as error:
                failures.append(error)
                return {}
            return named_outputs(part.outputs, results)

        self._compute, self._whole, self.failures = compute, whole, failures

    @cached_property
    def exact(self) -> Outputs:
        """Empty if the part cannot be run a node at a time."""
        return self._compute(0, 0, None)

    def distance(self, key: Key, result: Array) -> float:
        return compare(self.exact[key], result).max_error if key in self.exact else inf

    def excuses(
        self,
        key: Key,
        result: Array,
        types: Collection[ir.DataType] = (),
        witnesses: Iterable[Witness] = (),
        reference: Array | None = None,
    ) -> bool:
        """Whether `result` is no further from float64, or from the `reference` in its place,
        than the part is itself: in the witnesses' runs, or with its operands rounded otherwise."""
        if (exact := self.exact.get(key)) is None or exact.shape != result.shape:
            return False
        if is_float(exact) != is_float(result) or exact.dtype.kind in "OUS":
            return False
        with np.errstate(over="ignore"):
            right = (exact if reference is None else reference).astype(result.dtype)
        errors = errors_of(right, result)
        if np.isinf(errors).any():
            return False
        allowed = np.nan_to_num(DEFAULT_TOLERANCE.allowed(right, types), posinf=0)
        noise = np.zeros(exact.shape)
        for rounded in self._roundings(key, is_float(result), coarsest(types), witnesses):
            if rounded is not None and rounded.shape == exact.shape:
                noise = np.maximum(noise, np.nan_to_num(errors_of(exact, rounded), posinf=0))
                if (_is_like if self._whole else _is_within)(errors, noise, allowed):
                    return True
        return False

    def _roundings(
        self, key: Key, is_real: bool, dtype: ir.DataType | None, witnesses: Iterable[Witness]
    ) -> Iterator[Array | None]:
        yield from (witness().get(key) for witness in witnesses)
        ulps = _ULPS_OF_CHOICES if not is_real else _ULPS_OF_MODELS if self._whole else _ULPS
        yield from (self._compute(sign * ulps, seed, dtype).get(key) for sign, seed in _DRAWS)


def _is_within(errors: Array, noise: Array, allowed: Array) -> bool:
    """Noise that is small at one place by luck counts as the usual noise there."""
    usual = np.median(noise / np.where(allowed > 0, allowed, inf)) * allowed
    return bool((errors <= allowed + _MARGIN * np.maximum(noise, usual)).all())


def _is_like(errors: Array, noise: Array, allowed: Array) -> bool:
    if not allowed.any():  # Indices are no nearer for being close.
        return bool(np.count_nonzero(errors) <= _MARGIN * np.count_nonzero(noise))
    unit = np.where(allowed > 0, allowed, inf)
    beyond = np.maximum(errors - allowed, 0) / unit
    return bool(np.linalg.norm(beyond.ravel()) <= _MARGIN * np.linalg.norm((noise / unit).ravel()))
