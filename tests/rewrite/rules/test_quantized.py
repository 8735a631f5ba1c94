"""Pools and means on 8-bit codes."""

import numpy as np
import pytest

from poolsmith import convert
from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, ops, refusal

X = "uint8[N, 3, 6, 7] x"
CODES = {"s": 0.1, "z": np.uint8(100), "t": 0.07, "w": np.uint8(120), "axes": [-1, -2]}
POOL = "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>"
CONV = "c = QLinearConv(x, s, z, k, s, z, s, z)"
KERNEL = np.uint8(100) + np.eye(3, dtype=np.uint8).reshape(3, 3, 1, 1) * np.uint8(10)
IN, OUT = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"


def between(body, *, source="x", before="", inputs=X, outputs="y", **changes):
    text = f"{before} d = DequantizeLinear({source}, s, z) {body} y = QuantizeLinear(p, t, w)"
    return build(inputs, text, outputs=outputs, **CODES | changes)


@pytest.mark.parametrize(
    "node",
    [f"{POOL}(d)", "MaxPool<kernel_shape = [2, 2]>(d)", "GlobalLpPool(d)", "ReduceMean(d, axes)"],
)
def test_one_integer_operator(node):
    name = node.partition("<")[0].partition("(")[0]
    assert converted(between(f"p = {node}")) == f"@Quantized{name}"


def test_a_negative_scale_and_another_output_type():
    model = between("p = MaxPool<kernel_shape = [2, 2]>(d)", s=-0.1, w=np.int8(-3))
    assert converted(model) == "@QuantizedMaxPool"


def test_zero_points_may_be_absent():
    body = f"d = DequantizeLinear(x, s) p = {POOL}(d) y = QuantizeLinear(p, t)"
    assert converted(build("int8[1, 3, 6, 7] x", body, **CODES)) == "@QuantizedAveragePool"


def test_a_reshape_moves_behind_the_operator():
    model = between("m = ReduceMean(d, axes) p = Reshape(m, flat)", flat=[-1, 3])
    assert converted(model) == "@QuantizedReduceMean Reshape"


def test_transposes_are_absorbed_inside_and_outside():
    inside = between(f"a = {IN}(d) b = {POOL}(a) p = {OUT}(b)")
    body = f"a = {IN}(x) d = DequantizeLinear(a, s, z) p = {POOL}(d) q = QuantizeLinear(p, t, w)"
    outside = build(X, f"{body} y = {OUT}(q)", **CODES)
    assert converted(inside) == converted(outside) == "@QuantizedChannelsLastAveragePool"


@pytest.mark.parametrize(("keepdims", "tail"), [(1, ""), (0, " Squeeze")])
def test_among_convolutions_a_mean_runs_channels_last(keepdims, tail):
    mean = f"p = ReduceMean<keepdims = {keepdims}>(d, axes)"
    assert offered(between(mean, source="c", before=CONV, k=KERNEL), "quantized") == [
        f"QLinearConv Transpose @QuantizedChannelsLastGlobalAveragePool Transpose{tail}",
        "QLinearConv @QuantizedReduceMean",
    ]


def test_among_convolutions_a_maximum_runs_channels_last():
    model = build(X, f"{CONV} y = MaxPool<kernel_shape = [2, 2]>(c)", k=KERNEL, **CODES)
    assert converted(model) == "QLinearConv Transpose @ChannelsLastMaxPool Transpose"


def test_the_stock_respelling_quantizes_before_it_reshapes():
    model = between("m = ReduceMean(d, axes) p = Flatten(m)")
    assert offered(model, "global_pool") == [
        "DequantizeLinear GlobalAveragePool QuantizeLinear Flatten"
    ]


def test_what_must_stay_in_floats():
    per_channel = between(f"p = {POOL}(d)", s=[0.1] * 3, z=np.zeros(3, np.uint8))
    assert refusal(per_channel, "quantized") is Reason.NOT_PER_TENSOR
    assert ops(convert(per_channel)) == "DequantizeLinear @AveragePool QuantizeLinear"
    assert refusal(between(f"p = {POOL}(d)", outputs="y p"), "quantized") is Reason.SHARED


def test_the_dequantized_input_may_have_other_users():
    assert (
        converted(between(f"p = {POOL}(d)", outputs="y d"))
        == "DequantizeLinear @QuantizedAveragePool"
    )


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("op", ["AveragePool<kernel_shape = [2, 2],", "GlobalAveragePool<"])
def test_onnxruntimes_own_operators(op, layout):
    body = f"y = com.microsoft.QLinear{op} channels_last = {layout}>(x, s, z, t, w)"
    assert converted(build(X, body, **CODES)) == f"@QLinear{op.partition('<')[0]}"


def test_onnxruntimes_own_operators_among_convolutions():
    body = f"{CONV} y = com.microsoft.QLinearAveragePool<kernel_shape = [2, 2]>(c, s, z, t, w)"
    assert offered(build(X, body, k=KERNEL, **CODES), "qlinear") == [
        "QLinearConv Transpose @QLinearAveragePool Transpose",
        "QLinearConv @QLinearAveragePool",
    ]


def test_an_overhang_that_onnxruntime_counts():
    window = "kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1"
    model = build(X, f"y = com.microsoft.QLinearAveragePool<{window}>(x, s, z, t, w)", **CODES)
    assert refusal(model) is Reason.OVERHANG_COUNTED
