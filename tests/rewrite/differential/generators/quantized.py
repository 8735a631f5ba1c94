"""Pools and means on 8-bit codes."""

import numpy as np

from tests.rewrite.differential.harness import generates
from tests.rewrite.differential.windows import (
    any_pool,
    image_sizes,
    maybe_padded,
    spatial_rank,
    to_channels_first,
    to_channels_last,
    window,
)


def _coding(s, dtype):
    """A scale and a zero point."""
    shape, scale = [1] * s.chance(0.2), s.pick(0.1, 0.1, 0.13)
    zero_point = s.constant(np.full(shape, s.between(0, 20)), dtype)
    if s.chance(0.1):
        return s.input(shape, values=lambda shape: np.full(shape, scale)), zero_point
    return s.constant(np.full(shape, scale)), zero_point


def _after_a_convolution(s, x, sizes, dtype):
    """Among quantised convolutions, the rules change the layout."""
    if len(sizes) != 4 or not isinstance(sizes[1], int) or dtype != "uint8" or not s.chance(0.3):
        return x
    one, zero = s.constant(1), s.constant(0, dtype)
    weights = s.constant(np.eye(sizes[1]).reshape(sizes[1], -1, 1, 1), dtype)
    return s.op("QLinearConv", x, one, zero, weights, one, zero, one, zero)


@generates("quantized")
def between_dequantize_and_quantize(s):
    s.needs_opset(11)
    rank, dtype, is_last = spatial_rank(s), s.pick("uint8", "uint8", "int8"), s.chance(0.2)
    batch, channels, *plane = sizes = image_sizes(s, rank)
    if is_last:
        codes = s.input([batch, *plane, channels], dtype)
    else:
        codes = _after_a_convolution(s, s.input(sizes, dtype), sizes, dtype)
    x = s.op("DequantizeLinear", codes, *_coding(s, dtype))
    x = s.op("Transpose", x, perm=to_channels_first(rank)) if is_last else maybe_padded(s, x, rank)
    if s.chance(0.25):
        y = s.over("ReduceMean", x, range(2, rank + 2), keepdims=int(is_last or s.chance(0.5)))
    else:
        y = any_pool(s, x, rank, ["AveragePool"]) if s.chance(0.5) else any_pool(s, x, rank)
    if is_last:
        y = s.op("Transpose", y, perm=to_channels_last(rank))
    elif s.chance(0.4):
        y = s.op(s.pick("Flatten", "Identity"), y)
    y = s.op("QuantizeLinear", y, *_coding(s, "int8" if s.rarely() else dtype))
    return [y, any_pool(s, s.input(sizes), rank, ["AveragePool"])] if s.chance(0.15) else y


@generates("qlinear")
def onnxruntimes_own(s):
    s.needs_opset(11)
    rank, dtype, is_last = spatial_rank(s), s.pick("uint8", "int8"), s.between(0, 1)
    batch, channels, *plane = sizes = image_sizes(s, rank)
    if is_last:
        x = s.input([batch, *plane, channels], dtype)
    else:
        x = _after_a_convolution(s, s.input(sizes, dtype), sizes, dtype)
    inputs = x, *_coding(s, dtype), *_coding(s, dtype)
    if s.chance(0.3):
        return s.op("com.microsoft.QLinearGlobalAveragePool", *inputs, channels_last=is_last)
    attributes = window(s, "AveragePool", rank)
    attributes.pop("dilations", None)
    return s.op("com.microsoft.QLinearAveragePool", *inputs, channels_last=is_last, **attributes)
