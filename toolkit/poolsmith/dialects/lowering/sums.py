"""Sums and means with the rounding errors of a plain float32 loop.

A quantised mean that lies halfway between two codes is decided by those errors. Our kernels add in
another order, so they take such a sum only where its order provably cannot matter.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from poolsmith.graph.builder import Builder


def ordered_sum(builder: Builder, x: ir.Value, rank: int, axes: Sequence[int]) -> ir.Value:
    """The sum over `axes`, which vanish. It adds one element at a time, in row-major order."""
    sums, terms_first = _flat_sums(builder, x, rank, axes)
    return builder.op("Reshape", sums, builder.op("Shape", terms_first, start=len(axes)))


def _flat_sums(
    builder: Builder, x: ir.Value, rank: int, axes: Sequence[int]
) -> tuple[ir.Value, ir.Value]:
    """The sums in one row, and `x` with `axes` in front."""
    kept = [axis for axis in range(rank) if axis not in axes]
    terms_first = builder.op("Transpose", x, perm=[*axes, *kept])
    terms = builder.op("Flatten", terms_first, axis=len(axes))
    running = builder.op("CumSum", terms, builder.constant(0, np.int64))
    return builder.op("Gather", running, builder.constant(-1, np.int64)), terms_first


def mean(
    builder: Builder, x: ir.Value, rank: int, axes: Sequence[int], *, any_order: bool
) -> ir.Value:
    """A sum and one division. The axes stay, with size 1."""
    shape = builder.op("Shape", x)
    if any_order:
        sums = builder.native("ReduceSum", x, axes=list(axes))
    else:
        # In one step: onnxruntime 1.23 fails to load some Reshapes that an Unsqueeze follows.
        is_kept = builder.sizes([int(axis not in axes) for axis in range(rank)])
        kept = builder.op("Max", builder.op("Mul", shape, is_kept), builder.sizes([1]))
        sums = builder.op("Reshape", _flat_sums(builder, x, rank, axes)[0], kept)
    sizes = builder.op("Gather", shape, builder.sizes(axes))
    count = builder.cast(builder.op("ReduceProd", sizes, keepdims=0), np.int64, np.float32)
    return builder.op("Div", sums, count)
