"""Quantised arithmetic, step for step as the Arm libraries do it in float32.

A mean that lies halfway between two codes is decided by the rounding errors on the way to it.
The same codes therefore need the same operations, in the same order.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from poolsmith.dialects.lowering.builder import Builder
from poolsmith.specs import Quantization

# Adding this and truncating rounds halves away from zero. 0.5 would round its own predecessor up.
_JUST_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))


def dequantize(builder: Builder, x: ir.Value, dtype: DTypeLike, source: Quantization) -> ir.Value:
    steps = builder.op(
        "Sub", builder.cast(x, dtype, np.float32), builder.constant(source.zero_point)
    )
    return builder.op("Mul", steps, builder.constant(source.scale))


def quantize(
    builder: Builder, x: ir.Value, dtype: DTypeLike, target: Quantization, *, halves_to_even: bool
) -> ir.Value:
    codes = np.iinfo(np.dtype(dtype).name)
    limits = (builder.constant(code - target.zero_point) for code in (codes.min, codes.max))
    steps = builder.op("Clip", builder.op("Div", x, builder.constant(target.scale)), *limits)
    if halves_to_even:
        steps = builder.op("Round", steps)
    else:
        nudge = builder.op("Mul", builder.op("Sign", steps), builder.constant(_JUST_UNDER_HALF))
        steps = builder.op("Add", steps, nudge)
    offset = builder.constant(target.zero_point, np.int32)
    shifted = builder.op("Add", builder.cast(steps, np.float32, np.int32), offset)
    return builder.cast(shifted, np.int32, dtype)


def ordered_sum(builder: Builder, x: ir.Value, rank: int, axes: Sequence[int]) -> ir.Value:
    """The sum over `axes`, which vanish. It adds one element at a time, in row-major order."""
    kept = [axis for axis in range(rank) if axis not in axes]
    terms_first = builder.op("Transpose", x, perm=[*axes, *kept])
    terms = builder.op("Flatten", terms_first, axis=len(axes))
    running = builder.op("CumSum", terms, builder.constant(0, np.int64))
    sums = builder.op("Gather", running, builder.constant(-1, np.int64))
    return builder.op("Reshape", sums, builder.op("Shape", terms_first, start=len(axes)))


def ordered_mean(builder: Builder, x: ir.Value, rank: int, axes: Sequence[int]) -> ir.Value:
    """`ordered_sum` and one division. The axes stay, with size 1."""
    sizes = builder.op("Gather", builder.op("Shape", x), builder.sizes(axes))
    count = builder.cast(builder.op("ReduceProd", sizes, keepdims=0), np.int64, np.float32)
    means = builder.op("Div", ordered_sum(builder, x, rank, axes), count)
    return builder.op("Unsqueeze", means, builder.sizes(axes))
