"""Pools on their own, with a Pad, or between Transposes."""

import numpy as np

from tests.rewrite.differential.harness import LOWER_OPSET, generates
from tests.rewrite.differential.windows import (
    POOLS,
    any_pool,
    image_sizes,
    maybe_padded,
    spatial_rank,
    to_channels_first,
    to_channels_last,
    window,
)


@generates("plain")
def pools(s):
    rank, dtype = spatial_rank(s), s.pick("float32", "float32", "float16")
    x = maybe_padded(s, s.input(image_sizes(s, rank), dtype), rank, dtype)
    if s.opset >= 8 and s.chance(0.15):
        order = s.between(0, 1)
        return s.op("MaxPool", x, outputs=2, storage_order=order, **window(s, "MaxPool", rank))
    op = s.pick(*POOLS)  # Calls of one operator share a body.
    return [any_pool(s, x, rank), *(any_pool(s, x, rank, [op]) for _ in range(s.between(0, 2)))]


@generates("no_op")
def pools_of_one_cell(s):
    rank, op = spatial_rank(s), s.pick("MaxPool", "AveragePool")
    if s.chance(0.5):
        x = maybe_padded(s, s.input(image_sizes(s, rank)), rank)
        return any_pool(
            s, s.op(op, x, **window(s, op, rank, kernels=(1, 1), keeps_shape=True)), rank
        )
    x = s.input([s.batch(), 3, *(s.size(2, 2) for _ in range(rank))])
    halved = s.op(op, x, kernel_shape=[2] * rank, strides=[2] * rank)
    return s.op("Neg", s.op(f"Global{op}", halved))


@generates("fold_pad")
def padded_pool(s):
    rank, op = spatial_rank(s), s.pick(*POOLS)
    x = maybe_padded(s, s.input(image_sizes(s, rank)), rank)
    pads = [s.between(0, 1) for _ in range(rank)]
    pads = [0, int(s.rarely()), *pads, 0, 0, *(s.pick(2, -1) if s.rarely() else p for p in pads)]
    value, mode = 0, s.pick("edge", "reflect") if s.rarely() else "constant"
    if op == "MaxPool":
        x, value, mode = s.pick((x, -np.inf, mode), (x, 0, "edge"), (s.op("Relu", x), 0, mode))
    return s.op(op, s.pad(x, pads, value + s.rarely(), mode), **window(s, op, rank, kernels=(2, 4)))


@generates("channels_last")
def pool_between_transposes(s):
    rank, dtype = spatial_rank(s), s.pick("float32", "float32", "float16")
    batch, channels, *plane = image_sizes(s, rank)
    if s.chance(0.8):
        x = s.op(
            "Transpose", s.input([batch, *plane, channels], dtype), perm=to_channels_first(rank)
        )
    else:
        x = maybe_padded(s, s.input([batch, channels, *plane], dtype), rank, dtype)
    y = any_pool(s, x, rank)
    return s.op("Transpose", y, perm=to_channels_last(rank)) if s.chance(0.8) else y


@generates("separable")
def large_average(s):
    x = maybe_padded(s, s.input([s.batch(), 3, s.size(8, 12), s.size(8, 12)]), 2)
    return s.op(
        "AveragePool", x, **window(s, "AveragePool", 2, kernels=(5, 7), keeps_shape=s.chance(0.5))
    )


@generates("average_as_convolution", LOWER_OPSET)
def average_in_a_late_opset(s):
    s.needs_opset(19)
    rank = spatial_rank(s)
    x = maybe_padded(s, s.input(image_sizes(s, rank)), rank)
    y = any_pool(s, x, rank, ["AveragePool"])
    return [y, any_pool(s, maybe_padded(s, x, rank), rank)] if s.chance(0.3) else y


@generates("one_row")
def pool_along_one_axis(s):
    x = maybe_padded(s, s.input(image_sizes(s, 1)), 1)
    return any_pool(s, x, 1, ["MaxPool", "AveragePool"])


@generates("global_pool")
def whole_planes(s):
    rank, kind = spatial_rank(s), s.pick("Max", "Mean")
    x = s.input([s.batch(), 3, *(s.size(4, 4) for _ in range(rank))])
    if s.chance(0.3):
        x = s.op("Conv", x, s.constant(s.rng.standard_normal([3, 3, *[1] * rank])))
    if s.chance(0.4):
        op = "MaxPool" if kind == "Max" else "AveragePool"
        return s.op(op, x, kernel_shape=[4] * rank, strides=[s.between(1, 4)] * rank)
    return s.over(f"Reduce{kind}", x, range(2, rank + 2), keepdims=s.between(0, 1))
