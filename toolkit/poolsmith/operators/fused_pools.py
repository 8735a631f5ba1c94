"""Operators that do a pool together with the nodes around it."""

import numpy as np
import onnx_ir as ir

from poolsmith.operators.definition import (
    AVERAGE_ATTRIBUTES,
    BOOL,
    FLOAT32,
    FLOATS,
    WINDOW_ATTRIBUTES,
    Body,
    Operator,
)
from poolsmith.operators.windows import native_pool_spec
from poolsmith.specs import Array, PoolKind, evaluate
from poolsmith.specs.onnx import Attributes


def _max(attributes: Attributes, x: Array) -> Array:
    return evaluate(native_pool_spec(PoolKind.MAX, attributes, x.shape), x)


def _average(attributes: Attributes, x: Array) -> Array:
    return evaluate(native_pool_spec(PoolKind.AVERAGE, attributes, x.shape), x)


def _dilate_body(body: Body, mask: ir.Value) -> ir.Value:
    pooled = body.stock("MaxPool", body.op("Cast", mask, to=int(ir.DataType.FLOAT)))
    return body.op("Greater", pooled, body.constant(0))


def _power_mean_body(
    body: Body, x: ir.Value, p: ir.Value, gain: ir.Value, root: ir.Value
) -> ir.Value:
    mean = body.stock("AveragePool", body.op("Pow", x, p))
    return body.op("Pow", body.op("Mul", mean, gain), root)


def _power_mean(attributes: Attributes, x: Array, p: Array, gain: Array, root: Array) -> Array:
    mean = _average(attributes, x.astype(np.float64) ** p.item())
    return np.asarray((mean * gain.item()) ** root.item())


def _lrn(attributes: Attributes, x: Array) -> Array:
    size = attributes["size"]
    window = {"kernel_shape": [size], "pads": [(size - 1) // 2, size // 2], "count_include_pad": 1}
    cells = x.astype(np.float64).reshape(*x.shape[:2], np.prod(x.shape[2:], dtype=int))
    mean_square = _average(window | {"channels_last": 1}, np.square(cells)).reshape(x.shape)
    base = attributes.get("bias", 1.0) + attributes.get("alpha", 1e-4) * mean_square
    return np.asarray(x / base ** attributes.get("beta", 0.75))


def _plane_size(body: Body, x: ir.Value) -> ir.Value:
    """For a Reshape, which cannot work out a plane of -1 beside an empty batch.

    onnxruntime puts the -1 back if this is the only unknown part of a Concat.
    """
    return body.op("Gather", body.op("Shape", body.op("Flatten", x, axis=2)), body.integers(1))


def _adaptive_body(body: Body, x: ir.Value, cells: ir.Value, counts: ir.Value) -> ir.Value:
    """`cells[bins..., :]` lists each bin's cells in the flattened plane, filled up with -1."""
    # Cells first, because stock Gather copies rows quickly and single numbers slowly.
    flat = body.op("Mul", body.integers(0, 0, 1), _plane_size(body, x))
    rows = body.op("Transpose", body.op("Reshape", x, flat), perm=[2, 0, 1])
    then_zero = body.op("Pad", rows, body.integers(0, 0, 0, 1, 0, 0))
    bins = body.op("Gather", then_zero, body.op("Flatten", cells, axis=-1))
    if body.opset < 13:
        sums = body.op("ReduceSum", bins, axes=[1], keepdims=0)
    else:
        sums = body.op("ReduceSum", bins, body.integers(1), keepdims=0)
    shape = body.op("Concat", body.integers(0, 0), body.op("Shape", counts), axis=0)
    sums = body.op("Reshape", body.op("Transpose", sums, perm=[1, 2, 0]), shape)
    return body.op("Div", sums, counts)


def _adaptive(attributes: Attributes, x: Array, *_body_tables: Array) -> Array:
    means = x.astype(np.float64)
    for axis, bins in enumerate(attributes["output_size"], start=2):
        size = x.shape[axis]
        edges = [(index * size // bins, -(-(index + 1) * size // bins)) for index in range(bins)]
        means = np.stack([means.take(range(*edge), axis).mean(axis) for edge in edges], axis)
    return means


def _similarity_body(body: Body, x: ir.Value, y: ir.Value, c1: ir.Value, c2: ir.Value) -> ir.Value:
    def mean(value: ir.Value) -> ir.Value:
        return body.stock("AveragePool", value)

    def times(a: ir.Value, b: ir.Value) -> ir.Value:
        return body.op("Mul", a, b)

    def total(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return body.op("Add", body.op("Add", a, b), c)

    mean_x, mean_y = mean(x), mean(y)
    cross, square_x, square_y = times(mean_x, mean_y), times(mean_x, mean_x), times(mean_y, mean_y)
    covariance = body.op("Sub", mean(times(x, y)), cross)
    variance_x = body.op("Sub", mean(times(x, x)), square_x)
    variance_y = body.op("Sub", mean(times(y, y)), square_y)
    above = times(total(cross, cross, c1), total(covariance, covariance, c2))
    below = times(total(square_x, square_y, c1), total(variance_x, variance_y, c2))
    return body.op("Div", above, below)


def _similarity(attributes: Attributes, x: Array, y: Array, c1: Array, c2: Array) -> Array:
    x, y = x.astype(np.float64), y.astype(np.float64)
    mean_x, mean_y = _average(attributes, x), _average(attributes, y)
    cross, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance = _average(attributes, x * y) - cross
    variances = _average(attributes, x * x + y * y) - squares
    luminance = (2 * cross + c1.item()) / (squares + c1.item())
    return np.asarray(luminance * (2 * covariance + c2.item()) / (variances + c2.item()))


def _pooled_lrn_body(
    body: Body, x: ir.Value, weights: ir.Value, offset: ir.Value, exponent: ir.Value
) -> ir.Value:
    """The channels become the height of one plane, and a convolution slides down it."""
    shape = body.op("Shape", x)
    channels = body.op("Gather", shape, body.integers(1))
    view = body.op("Concat", body.integers(-1, 1), channels, _plane_size(body, x), axis=0)
    squares = body.op("Reshape", body.op("Mul", x, x), view)
    base = body.op("Conv", squares, weights, offset, auto_pad="SAME_UPPER")
    return body.op("Div", x, body.op("Pow", body.op("Reshape", base, shape), exponent))


FUSED_POOLS = (
    Operator(
        "MinPool",
        FLOATS,
        WINDOW_ATTRIBUTES,
        lambda body, x: body.op("Neg", body.stock("MaxPool", body.op("Neg", x))),
        lambda attributes, x: -_max(attributes, -x),
    ),
    Operator(
        "PeakMask",
        FLOAT32,
        WINDOW_ATTRIBUTES,
        lambda body, x: body.op("Equal", x, body.stock("MaxPool", x)),
        lambda attributes, x: x == _max(attributes, x),
    ),
    Operator("DilateMask", BOOL, WINDOW_ATTRIBUTES, _dilate_body, _max),
    Operator(
        "AveragePoolMinusInput",
        FLOAT32,
        AVERAGE_ATTRIBUTES,
        lambda body, x: body.op("Sub", body.stock("AveragePool", x), x),
        lambda attributes, x: _average(attributes, x) - x,
    ),
    Operator(
        "RootMeanSquarePool",
        FLOAT32,
        AVERAGE_ATTRIBUTES,
        lambda body, x: body.op("Sqrt", body.stock("AveragePool", body.op("Mul", x, x))),
        lambda attributes, x: np.sqrt(_average(attributes, np.square(x, dtype=np.float64))),
    ),
    Operator(
        "PowerMeanPool",
        FLOAT32,
        AVERAGE_ATTRIBUTES,
        _power_mean_body,
        _power_mean,
        inputs=("x", "p", "gain", "root"),
    ),
    Operator(
        "LRN",
        FLOAT32,
        ("size", "alpha", "beta", "bias"),
        lambda body, x: body.stock("LRN", x),
        _lrn,
    ),
    Operator(
        "AdaptiveAveragePool",
        FLOAT32,
        ("output_size",),
        _adaptive_body,
        _adaptive,
        inputs=("x", "cells", "counts"),
    ),
    Operator(
        "StructuralSimilarity",
        FLOAT32,
        AVERAGE_ATTRIBUTES,
        _similarity_body,
        _similarity,
        inputs=("x", "other", "c1", "c2"),
    ),
    # LRN where the source spelled it out: onnxruntime's own LRN would be a slower fallback.
    Operator(
        "SpelledLRN",
        FLOAT32,
        ("size", "alpha", "beta", "bias"),
        _pooled_lrn_body,
        lambda attributes, x, *_body_constants: _lrn(attributes, x),
        inputs=("x", "weights", "offset", "exponent"),
    ),
)
