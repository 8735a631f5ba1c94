"""Plain operators in another layout or on quantised tensors.

ChannelsLast<Pool>     Transpose -> <Pool> -> Transpose
Quantized<Operator>    DequantizeLinear -> <Operator> -> QuantizeLinear
QLinear<Pool>          the com.microsoft operator of that name
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from poolsmith.operators.definition import BYTES, Body, Operator
from poolsmith.operators.plain import PLAIN_OPERATORS
from poolsmith.specs import Array, Quantization
from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS, Attributes

_QUANTIZED_INPUTS = ("x", "x_scale", "x_zero_point", "y_scale", "y_zero_point")
_QLINEAR_POOL_ATTRIBUTES = {
    "kernel_shape": ir.AttributeType.INTS,
    "strides": ir.AttributeType.INTS,
    "pads": ir.AttributeType.INTS,
    "auto_pad": ir.AttributeType.STRING,
    "ceil_mode": ir.AttributeType.INT,
    "count_include_pad": ir.AttributeType.INT,
}


def layout_attributes(rank: int) -> dict[str, list[int]]:
    """The permutations that the body of a ChannelsLast operator needs for an input of this rank."""
    return {
        "to_channels_first": [0, rank - 1, *range(1, rank - 1)],
        "to_channels_last": [0, *range(2, rank), 1],
    }


def _channels_last(inner: Operator, name: str) -> Operator:
    def body(body: Body, x: ir.Value, *others: ir.Value) -> ir.Value:
        def transpose(value: ir.Value, attribute: str) -> ir.Value:
            perm = ir.RefAttr("perm", attribute, ir.AttributeType.INTS)
            return body.op("Transpose", value, perm=perm)

        pooled = inner.body(body, transpose(x, "to_channels_first"), *others)
        assert isinstance(pooled, ir.Value)
        return transpose(pooled, "to_channels_last")

    def reference(attributes: Attributes, x: Array, *others: Array) -> Array:
        return np.moveaxis(inner.evaluate(attributes, np.moveaxis(x, -1, 1), *others)[0], 1, -1)

    attributes = (*inner.attributes, *layout_attributes(3))
    return replace(inner, name=name, attributes=attributes, body=body, reference=reference)


def _quantized(inner: Operator) -> Operator:
    def body(body: Body, x: ir.Value, *scales: ir.Value) -> ir.Value:
        pooled = inner.body(body, body.op("DequantizeLinear", x, *scales[:2]))
        assert isinstance(pooled, ir.Value)
        return body.op("QuantizeLinear", pooled, *scales[2:])

    def reference(attributes: Attributes, x: Array, *scales: Array) -> Array:
        x_scale, x_zero_point, y_scale, y_zero_point = (scalar.item() for scalar in scales)
        (pooled,) = inner.evaluate(attributes, Quantization(x_scale, x_zero_point).dequantize(x))
        return Quantization(y_scale, y_zero_point).quantize(pooled, scales[-1].dtype)

    name = f"Quantized{inner.name}"
    return Operator(name, BYTES, inner.attributes, body, reference, _QUANTIZED_INPUTS)


def _qlinear(op_type: str, window_attributes: dict[str, ir.AttributeType]) -> Operator:
    name = f"QLinear{op_type}"
    declared = window_attributes | {"channels_last": ir.AttributeType.INT}

    def body(body: Body, *inputs: ir.Value) -> ir.Value:
        inherited = {key: ir.RefAttr(key, key, declared[key]) for key in body.attributes}
        return body.add(ir.node(name, inputs, inherited, domain="com.microsoft")).outputs[0]

    quantized = _quantized(PLAIN_OPERATORS[op_type])
    return replace(quantized, name=name, attributes=tuple(declared), body=body)


def _variants(pool: Operator) -> tuple[Operator, ...]:
    quantized = _quantized(pool)
    return (
        quantized,
        _channels_last(pool, f"ChannelsLast{pool.name}"),
        _channels_last(quantized, f"QuantizedChannelsLast{pool.name}"),
    )


WRAPPED_OPERATORS = (
    *(variant for name in (*POOLS, *GLOBAL_POOLS) for variant in _variants(PLAIN_OPERATORS[name])),
    _quantized(PLAIN_OPERATORS["ReduceMean"]),
    _qlinear("AveragePool", _QLINEAR_POOL_ATTRIBUTES),
    _qlinear("GlobalAveragePool", {}),
)
