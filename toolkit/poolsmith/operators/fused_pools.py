"""Operators that do a pool together with the nodes around it."""

import numpy as np
import onnx_ir as ir

from poolsmith.dialects.onnx import Attributes, pool_spec
from poolsmith.operators.definition import BOOL, FLOAT32, FLOATS, WINDOW_ATTRIBUTES, Body, Operator
from poolsmith.specs import Array, PoolKind, evaluate

_AVERAGE_ATTRIBUTES = (*WINDOW_ATTRIBUTES, "count_include_pad")


def _max(attributes: Attributes, x: Array) -> Array:
    return evaluate(pool_spec(PoolKind.MAX, attributes, x.shape), x)


def _average(attributes: Attributes, x: Array) -> Array:
    return evaluate(pool_spec(PoolKind.AVERAGE, attributes, x.shape), x)


def _dilate_body(body: Body, mask: ir.Value) -> ir.Value:
    pooled = body.stock("MaxPool", body.op("Cast", mask, to=int(ir.DataType.FLOAT)))
    return body.op("Greater", pooled, body.scalar(0))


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


def _adaptive_body(body: Body, x: ir.Value, cells: ir.Value, counts: ir.Value) -> ir.Value:
    """`cells[bins..., :]` lists each bin's cells in the flattened plane, filled up with -1."""
    planes = body.op("Reshape", x, body.integers(0, 0, -1))
    then_zero = body.op("Pad", planes, body.integers(0, 0, 0, 0, 0, 1))
    bins = body.op("Gather", then_zero, cells, axis=2)
    if body.opset < 13:
        return body.op("Div", body.op("ReduceSum", bins, axes=[-1], keepdims=0), counts)
    return body.op("Div", body.op("ReduceSum", bins, body.integers(-1), keepdims=0), counts)


def _adaptive(attributes: Attributes, x: Array, *_body_tables: Array) -> Array:
    means = x.astype(np.float64)
    for axis, bins in enumerate(attributes["output_size"], start=2):
        size = x.shape[axis]
        edges = [(index * size // bins, -(-(index + 1) * size // bins)) for index in range(bins)]
        means = np.stack([means.take(range(*edge), axis).mean(axis) for edge in edges], axis)
    return means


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
        "Where",
        BOOL,
        (),
        lambda body, *inputs: body.op("Where", *inputs),
        lambda _, mask, x, other: np.asarray(np.where(mask, x, other), np.float64),
        inputs=("mask", "x", "other"),
    ),
    Operator(
        "AveragePoolMinusInput",
        FLOAT32,
        _AVERAGE_ATTRIBUTES,
        lambda body, x: body.op("Sub", body.stock("AveragePool", x), x),
        lambda attributes, x: _average(attributes, x) - x,
    ),
    Operator(
        "RootMeanSquarePool",
        FLOAT32,
        _AVERAGE_ATTRIBUTES,
        lambda body, x: body.op("Sqrt", body.stock("AveragePool", body.op("Mul", x, x))),
        lambda attributes, x: np.sqrt(_average(attributes, np.square(x, dtype=np.float64))),
    ),
    Operator(
        "PowerMeanPool",
        FLOAT32,
        _AVERAGE_ATTRIBUTES,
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
)
