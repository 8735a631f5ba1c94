"""How a narrow type stands for real numbers: what it rounds to, and how far it reaches."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from poolsmith.specs import Array


@dataclass(frozen=True)
class FloatCoding:
    dtype: ir.DataType

    def __str__(self) -> str:
        return self.dtype.name.lower()

    @property
    def largest(self) -> float:
        return float(self.dtype.max)

    @property
    def smallest(self) -> float:
        return float(self.dtype.tiny) * float(self.dtype.eps)

    def encode(self, values: Array) -> Array:
        """Narrow floats travel between sessions as float32, which holds them exactly."""
        rounded = np.asarray(values).astype(self.dtype.numpy())
        return rounded.astype(np.float32) if rounded.itemsize < 4 else rounded

    def decode(self, stored: Array) -> Array:
        return self.encode(stored)

    def round(self, values: Array) -> Array:
        """Finite values stay finite."""
        limited = np.where(np.isinf(values), values, np.clip(values, -self.largest, self.largest))
        return self.encode(limited)

    def step(self, values: Array) -> Array:
        """The distance between neighbouring numbers at each value."""
        _, exponents = np.frexp(np.clip(values, -self.largest, self.largest))
        unit = np.float32(self.dtype.eps) / 2
        return np.asarray(np.maximum(np.ldexp(unit * (values != 0), exponents), self.smallest))


@dataclass(frozen=True)
class IntegerCoding:
    """`real = (code - zero_point) * scale`, with one pair, or one for each index of `axis`."""

    dtype: ir.DataType
    scale: Array
    zero_point: Array
    axis: int = 1
    block_size: int = 0

    @classmethod
    def spanning(cls, values: Array) -> "IntegerCoding":
        """The coding that DynamicQuantizeLinear picks."""
        finite = values[np.isfinite(values)].astype(np.float32)
        low, high = finite.min(initial=0), finite.max(initial=0)
        scale = (high - low) / np.float32(255) or np.float32(1)
        return cls(ir.DataType.UINT8, np.asarray(scale), np.asarray(np.rint(-low / scale)))

    def encode(self, values: Array) -> Array:
        codes = np.rint(values / self.step(values)) + self._spread(self.zero_point, values)
        limited = np.fmin(np.fmax(codes, self.dtype.min), self.dtype.max)
        return np.asarray(limited).astype(self.dtype.numpy())

    def decode(self, stored: Array) -> Array:
        centred = stored.astype(np.float32) - self._spread(self.zero_point, stored)
        return np.asarray(centred * self.step(stored))

    def round(self, values: Array) -> Array:
        return self.decode(self.encode(values))

    def step(self, values: Array) -> Array:
        return self._spread(self.scale, values)

    def limits(self, values: Array) -> tuple[Array, Array]:
        zero_point, step = self._spread(self.zero_point, values), self.step(values)
        return (self.dtype.min - zero_point) * step, (self.dtype.max - zero_point) * step

    def _spread(self, parameter: Array, tensor: Array) -> Array:
        """A scale or a zero point, shaped to broadcast against the tensor."""
        parameter = parameter.astype(np.float32)
        if parameter.size == 1:
            return parameter.reshape(())
        if self.block_size:
            blocks = np.arange(tensor.shape[self.axis]) // self.block_size
            return parameter.take(blocks, self.axis)
        shape = [1] * tensor.ndim
        shape[self.axis] = parameter.shape[-1]
        if parameter.ndim > 1:  # A recurrent layer has a row for each direction.
            shape[0] = -1
        return parameter.reshape(shape)


Coding = FloatCoding | IntegerCoding
