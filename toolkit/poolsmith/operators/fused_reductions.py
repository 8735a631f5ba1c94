"""Operators that do one or two reductions together with the nodes around them."""

import numpy as np
import onnx_ir as ir

from poolsmith.operators.definition import FLOAT32, Body, Operator
from poolsmith.specs import Array, ReduceKind, evaluate
from poolsmith.specs.onnx import Attributes, reduce_spec


def _mean(attributes: Attributes, x: Array) -> Array:
    return evaluate(reduce_spec(ReduceKind.MEAN, attributes, x.shape), x)


def _moments_body(body: Body, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    mean = body.stock("ReduceMean", x)
    deviation = body.op("Sub", x, mean)
    return mean, body.stock("ReduceMean", body.op("Mul", deviation, deviation))


def _moments(attributes: Attributes, x: Array) -> tuple[Array, Array]:
    mean = _mean(attributes, x)
    return mean, _mean(attributes, np.square(x - mean))


def _normalize_body(body: Body, x: ir.Value, epsilon: ir.Value) -> ir.Value:
    # Spelled with Pow, because that is the pattern which onnxruntime fuses.
    deviation = body.op("Sub", x, body.stock("ReduceMean", x))
    variance = body.stock("ReduceMean", body.op("Pow", deviation, body.constant(2)))
    return body.op("Div", deviation, body.op("Sqrt", body.op("Add", variance, epsilon)))


def _normalize(attributes: Attributes, x: Array, epsilon: Array) -> Array:
    mean, variance = _moments(attributes, x)
    return np.asarray((x - mean) / np.sqrt(variance + epsilon.item()))


def _affine_body(
    body: Body, x: ir.Value, epsilon: ir.Value, scale: ir.Value, bias: ir.Value
) -> ir.Value:
    return body.op("Add", body.op("Mul", _normalize_body(body, x, epsilon), scale), bias)


def _power_mean_body(body: Body, x: ir.Value, p: ir.Value, root: ir.Value) -> ir.Value:
    return body.op("Pow", body.stock("ReduceMean", body.op("Pow", x, p)), root)


def _power_mean(attributes: Attributes, x: Array, p: Array, root: Array) -> Array:
    return np.asarray(_mean(attributes, x.astype(np.float64) ** p.item()) ** root.item())


def _masked_mean_body(body: Body, x: ir.Value, mask: ir.Value, least: ir.Value) -> ir.Value:
    total = body.stock("ReduceSum", body.op("Mul", x, mask))
    return body.op("Div", total, body.op("Max", body.stock("ReduceSum", mask), least))


def _masked_mean(attributes: Attributes, x: Array, mask: Array, least: Array) -> Array:
    spec = reduce_spec(ReduceKind.SUM, attributes, x.shape)
    total = evaluate(spec, x.astype(np.float64) * mask)
    return np.asarray(total / np.maximum(evaluate(spec, mask), least.item()))


FUSED_REDUCTIONS = (
    Operator("Moments", FLOAT32, ("axes",), _moments_body, _moments, outputs=("mean", "variance")),
    Operator("Normalize", FLOAT32, ("axes",), _normalize_body, _normalize, ("x", "epsilon")),
    Operator(
        "AffineNormalize",
        FLOAT32,
        ("axes",),
        _affine_body,
        lambda attributes, x, epsilon, scale, bias: (
            _normalize(attributes, x, epsilon) * scale + bias
        ),
        inputs=("x", "epsilon", "scale", "bias"),
    ),
    Operator(
        "ReducePowerMean",
        FLOAT32,
        ("axes", "keepdims"),
        _power_mean_body,
        _power_mean,
        inputs=("x", "p", "root"),
    ),
    Operator(
        "MaskedMean",
        FLOAT32,
        ("axes", "keepdims"),
        _masked_mean_body,
        _masked_mean,
        inputs=("x", "mask", "least_count"),
    ),
)
