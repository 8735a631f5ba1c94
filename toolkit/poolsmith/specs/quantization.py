"""How 8-bit codes stand for real numbers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from poolsmith.specs.tensors import Array


@dataclass(frozen=True)
class Quantization:
    """`real = (code - zero_point) * scale`."""

    scale: float
    zero_point: int

    def dequantize(self, codes: Array) -> Array:
        return (codes.astype(np.float64) - self.zero_point) * self.scale

    def quantize(self, values: Array, dtype: DTypeLike) -> Array:
        """Round halves to even and saturate. NaN, the mean of nothing, becomes the lowest code."""
        limits = np.iinfo(np.dtype(dtype).name)
        codes = np.rint(values / self.scale) + self.zero_point
        return np.asarray(np.fmin(np.fmax(codes, limits.min), limits.max), dtype)
