"""Rewrites in stock operators alone."""

import numpy as np
import onnx
import pytest

from poolsmith.graph import load_model, to_proto
from poolsmith.rewrite import Reason
from poolsmith.rewrite.rules.stock.opset_lowering import lower_opset
from tests.rewrite.checking import assert_equivalent, build, converted, offered, refusal

X = "float[N, 3, 9, 10] x"
POOL = "p = AveragePool<kernel_shape = [3, 3], dilations = [1, 1]>(x)"


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("ReduceMean(x, planes)", ["GlobalAveragePool"]),
        ("ReduceMax<keepdims = 0>(x, planes)", ["GlobalMaxPool Squeeze"]),
        ("AveragePool<kernel_shape = [9, 10]>(x)", ["GlobalAveragePool"]),
        ("MaxPool<kernel_shape = [9, 9]>(x)", []),
        ("ReduceMean(x)", []),
    ],
)
def test_global_pools(node, expected):
    assert offered(build(X, f"y = {node}", planes=[-1, 2]), "global_pool") == expected


@pytest.mark.parametrize("counted", [0, 1])
def test_a_large_window_is_split(counted):
    window = f"kernel_shape = [7, 6], pads = [3, 1, 1, 2], count_include_pad = {counted}"
    model = build(X, f"y = AveragePool<{window}, strides = [2, 1]>(x)", opset=19)
    assert offered(model, "separable") == ["AveragePool AveragePool"] * (not counted)
    fast = build(X, f"y = AveragePool<{window}, strides = [2, 1]>(x)")
    assert offered(fast, "separable") == ["AveragePool AveragePool"]
    assert offered(model, "average_as_convolution") == ["Conv Conv"] * counted
    assert converted(model) == "@AveragePool"


def test_a_small_window_in_a_fast_opset_is_not():
    model = build(X, "y = AveragePool<kernel_shape = [3, 3]>(x)")
    assert offered(model, "separable") == offered(model, "average_as_convolution") == []


@pytest.mark.parametrize("opset", [11, 18])
def test_one_row(opset):
    pool = 'y = MaxPool<kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER">(x)'
    assert offered(build("float[N, 3, W] x", pool, opset=opset), "one_row") == [
        "Unsqueeze MaxPool Squeeze"
    ]


@pytest.mark.parametrize("keepdims", [0, 1])
def test_leading_axis(keepdims):
    body = f"y = ReduceMean<keepdims = {keepdims}>(x, axes)"
    model = build("float[1, 3, 9, 10] x", body, axes=[1])
    assert offered(model, "leading_axis") == ["Squeeze ReduceMean Unsqueeze"]
    assert not offered(build(X, body, axes=[1]), "leading_axis")


def lowered(body, opset=21, **constants):
    model = build(X, body, opset=opset, **constants)
    result = lower_opset(load_model(model))
    return model, result and to_proto(result)


@pytest.mark.parametrize(
    "tail",
    [
        "y = Relu(p)",
        "c = Cast<to = 10, saturate = 1>(p) y = Flatten(c)",
        "q = QuantizeLinear<block_size = 0>(p, s, z) d = DequantizeLinear(q, s, z) y = Mul(d, s)",
    ],
)
def test_an_opset_is_lowered_where_every_node_means_the_same(tail):
    model, result = lowered(f"{POOL} {tail}", s=0.01, z=np.uint8(128))
    assert result.opset_import[0].version == 18
    assert_equivalent(model, result)
    onnx.shape_inference.infer_shapes(result, check_type=True, strict_mode=True)


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("y = AveragePool<kernel_shape = [3, 3]>(x)", 18),
        ("y = Relu(x)", 21),
        (f"{POOL} y = Gelu(p)", 21),
        (f"{POOL} y = GridSample(p, p)", 21),
        (f'{POOL} y = Pad<mode = "wrap">(p, pads)', 21),
        (f"{POOL} y = Cast<to = 17>(p)", 21),
        (f"{POOL} b = IsNaN(p) y = ReduceMax(b)", 21),
        ("y = AveragePool<kernel_shape = [3, 3], dilations = [2, 1]>(x)", 21),
        ("y = AveragePool<kernel_shape = [3, 3], ceil_mode = 1>(x)", 22),
    ],
)
def test_otherwise_it_is_not(body, opset):
    assert lowered(body, opset, pads=[0] * 8)[1] is None


@pytest.mark.parametrize("rule", ["separable", "average_as_convolution"])
def test_a_window_that_may_not_fit_is_not_split(rule):
    model = build("float[N, 3, H, W] x", "y = AveragePool<kernel_shape = [7, 7]>(x)", opset=19)
    assert refusal(model, rule) is Reason.SHORT_INPUT
    assert lower_opset(load_model(model)) is None


def test_a_global_pool_needs_a_plane_that_cannot_be_empty():
    x, constants = "float[N, 3, H, W] x", {"planes": [2, 3], "w": np.ones((3, 3, 1, 1))}
    bare = build(x, "y = ReduceMean(x, planes)", **constants)
    assert refusal(bare, "global_pool") is Reason.MAY_BE_EMPTY
    body = "a = Conv(x, w) b = Conv(a, w) c = Add(a, b) y = ReduceMean(c, planes)"
    assert offered(build(x, body, **constants), "global_pool") == [
        "Conv Conv Add GlobalAveragePool"
    ]


def test_no_new_shape_node_reads_an_output_that_declares_too_much():
    model = build("float[N, 3, 4, 4] x", "r = Relu(x) y = LRN<size = 3>(r)", outputs="y r")
    assert offered(model, "lrn_by_roots")
    model.graph.output[1].type.CopyFrom(onnx.helper.make_tensor_type_proto(1, [1, 3, 4, 4]))
    (written,) = offered(model, "lrn_by_roots")
    assert written.startswith("Relu Identity")
