"""Decodes to float32 and encodes again, step for step as the Arm libraries do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from poolsmith.graph.builder import Builder, Step
from poolsmith.specs import Dim, Quantization

_EXACT_INTEGERS = 2**24
# Adding this and truncating rounds halves away from zero. 0.5 would round its own predecessor up.
_JUST_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))


@dataclass(frozen=True)
class Coding:
    """How a layer's input and output stand for float32 values."""

    dtype: np.dtype[Any]
    quantizations: tuple[Quantization, Quantization] | None
    """Of the input and of the output. Floats have none."""
    halves_to_even: bool
    """Otherwise they round away from zero."""

    @property
    def differences(self) -> list[str]:
        if not self.quantizations or self.halves_to_even:
            return []
        return ["Halves round away from zero; QuantizeLinear rounds them to even."]

    def around(self, compute: Step) -> Step:
        def emit(builder: Builder, x: ir.Value) -> ir.Value:
            x = builder.cast(x, self.dtype, np.float32)
            if not self.quantizations:
                return builder.cast(compute(builder, x), np.float32, self.dtype)
            source, target = self.quantizations
            steps = builder.op("Sub", x, builder.constant(source.zero_point))
            y = compute(builder, builder.op("Mul", steps, builder.constant(source.scale)))
            return self._quantize(builder, y, target)

        return emit

    def sum_is_exact(self, count: Dim) -> bool:
        """Whether float32 holds every sum of `count` decoded values."""
        if not self.quantizations or not isinstance(count, int):
            return False
        significand, _ = self.quantizations[0].scale.as_integer_ratio()
        return count * self._code_range * significand <= _EXACT_INTEGERS

    def order_matters(self, count: Dim) -> bool:
        """Whether rounding errors in a mean of `count` values can change a code."""
        if not self.quantizations:
            return False
        source, target = self.quantizations
        if not isinstance(count, int) or count % 2 == 0 or source.scale != target.scale:
            return True
        # The nearest half is 1 / (2 count) steps away, and there are under count + 4 roundings.
        return 2 * count * (count + 4) * self._code_range >= _EXACT_INTEGERS

    @property
    def _code_range(self) -> int:
        return 1 << 8 * self.dtype.itemsize

    def _quantize(self, builder: Builder, x: ir.Value, target: Quantization) -> ir.Value:
        codes = np.iinfo(self.dtype.name)
        limits = (builder.constant(code - target.zero_point) for code in (codes.min, codes.max))
        steps = builder.op("Clip", builder.op("Div", x, builder.constant(target.scale)), *limits)
        if self.halves_to_even:
            steps = builder.op("Round", steps)
        else:
            nudge = builder.op("Mul", builder.op("Sign", steps), builder.constant(_JUST_UNDER_HALF))
            steps = builder.op("Add", steps, nudge)
        offset = builder.constant(target.zero_point, np.int32)
        shifted = builder.op("Add", builder.cast(steps, np.float32, np.int32), offset)
        return builder.cast(shifted, np.int32, self.dtype)
