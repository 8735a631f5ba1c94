"""What onnxruntime does to the nodes around ours, and to a stock body."""

import numpy as np
import pytest

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal, run, sites_of

HALVES = "float16[2, 3, 4] x"
CODES = {"s": 0.1, "z": np.uint8(3)}


@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(x, x) y = ReduceMean(s)",
        "s = Exp(x) t = Transpose(s) y = GlobalMaxPool(t)",
        "s = ReduceSum(x) y = Sqrt(s)",
    ],
)
def test_a_float16_value_that_may_be_out_of_range_is_not_rounded(body):
    assert refusal(build(HALVES, body)) is Reason.FLOAT16_RUN


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ReduceSum(x)", "@ReduceSum"),
        ("r = Relu(x) m = ReduceMean(r) y = Exp(m)", "Relu @ReduceMean Exp"),
        ("s = Mul(x, x) t = Tanh(s) y = GlobalMaxPool(t)", "Mul Tanh @GlobalMaxPool"),
    ],
)
def test_one_that_is_within_range_is(body, expected):
    assert converted(build(HALVES, body)) == expected


def test_a_quantised_average_does_not_share_a_body_with_a_dilated_one():
    body = """d = DequantizeLinear(x, s, z) p = AveragePool<kernel_shape = [2]>(d)
        y = QuantizeLinear(p, s, z) w = AveragePool<kernel_shape = [2], dilations = [2]>(u)"""
    model = build("uint8[1, 2, 6] x, float[1, 2, 6] u", body, outputs="y w", opset=19, **CODES)
    assert refusal(model) is Reason.QUANTIZED_DILATION
    assert converted(model) == "DequantizeLinear AveragePool QuantizeLinear @AveragePool"


def test_a_pool_that_changes_nothing_stays_between_a_pad_and_another_pool():
    body = """p = Pad(x, pads) q = MaxPool<kernel_shape = [1], auto_pad = "VALID">(p)
        y = MaxPool<kernel_shape = [3]>(q)"""
    model = build("float[1, 2, 6] x", body, pads=[0, 0, 1, 0, 0, 1])
    assert refusal(model, "no_op") is Reason.INVITES_FUSION


def test_the_nodes_around_signed_codes_stay_from_opset_21():
    body = """d = DequantizeLinear(x, s, z) p = AveragePool<kernel_shape = [2]>(d)
        y = Transpose<perm = [0, 2, 1]>(p)"""
    old, new = (build("int8[1, 2, 6] x", body, opset=n, s=0.1, z=np.int8(0)) for n in (19, 21))
    assert offered(old, "channels_last")
    assert refusal(new, "channels_last") is Reason.SIGNED_CODES


def test_no_region_ends_where_onnxruntime_would_move_a_quantisation():
    body = (
        """a = Tanh(x) b = Neg(a) c = MaxPool<kernel_shape = [2]>(b) y = QuantizeLinear(c, s, z)"""
    )
    assert "Region" not in converted(build("float[1, 2, 6] x", body, **CODES), skip=None)


@pytest.mark.parametrize(
    "body",
    [
        "r = Slice(s, zero, one) m = ReduceMax(r) y = Log(m)",
        "r = MatMul(s, w) f = Reshape(r, flat) m = ReduceMax(f) y = Log(m)",
        "a = Abs(s) t = Tanh(a) p = MatMul(t, w) r = Add(a, p) y = Log(r)",
    ],
)
def test_a_float16_run_that_passes_through_large_values_is_left_whole(body):
    constants = {"zero": [0], "one": [1], "flat": [-1], "w": np.eye(4, dtype=np.float16)}
    model = build(HALVES, f"s = Mul(x, x) {body}", **constants)
    feeds = {"x": np.full((2, 3, 4), 300, np.float16)}
    assert np.isfinite(run(model, feeds)[0]).all()
    assert "@" not in converted(model, feeds, skip=None)


def test_a_mean_that_onnxruntime_fuses_is_not_taken_alone():
    body = """q = Pow(x, two) m = ReduceMean(q, last) e = Add(m, two) r = Sqrt(e) u = Div(x, r)
        y = Mul(u, scale)"""
    model = build("float[2, 4] x", body, two=2.0, last=[-1], scale=[1.0, 2, 3, 4])
    assert "@" not in converted(model)
    assert sites_of(model)[0].refusals[0].reason is Reason.FUSED_BY_RUNTIME
