"""Which nodes join a region that reads and writes 8-bit codes."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from poolsmith import convert, get_library_path
from tests.rewrite.checking import build, feeds_for, ops, run
from tests.rewrite.regions.checking import fused, primitives

HARD_SWISH = """d = DequantizeLinear(x, s, z) h = HardSigmoid(d) q = QuantizeLinear(h, t, z)
    g = DequantizeLinear(q, t, z) m = Mul(d, g) y = QuantizeLinear(m, s, z)"""


def model(body, inputs="uint8[N, 8, H, W] x", zero=np.uint8(100), **options):  # noqa: B008
    weights = np.random.default_rng(0).integers(-9, 9, (8, 8, 1, 1)).astype(np.int8)
    return build(inputs, body, s=0.03, t=0.007, z=zero, k=weights, kz=np.int8(0), **options)


def convolved(x, y):
    return f"""{y}x = DequantizeLinear({x}, s, z) {y}k = DequantizeLinear(k, s, kz)
        {y}c = Conv({y}x, {y}k) {y} = QuantizeLinear({y}c, s, z)"""


AMONG_CONVOLUTIONS = f"""{convolved("a", "x")} {HARD_SWISH} {convolved("y", "b")}"""


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_conversions_and_the_work_between_them_are_one_node_with_the_same_codes(dtype):
    source = model(HARD_SWISH, f"{dtype}[N, 8, H, W] x", np.array(100, dtype))
    assert {"quantize", "saturate"} < primitives(source)
    feeds = feeds_for(source)
    np.testing.assert_array_equal(run(convert(source), feeds, native=True), run(source, feeds))


def test_onnxruntimes_own_operators_join():
    body = """g = com.microsoft.QLinearSigmoid(x, s, z, t, z)
        y = com.microsoft.QLinearMul(x, s, z, g, t, z, s, z)"""
    assert fused(model(body)) == "@Region"


@pytest.mark.parametrize(
    "first", ["QLinearAdd(x, s, z, x, t, z, s, z)", "QLinearLeakyRelu<alpha = 0.3>(x, s, z, t, z)"]
)
def test_each_of_onnxruntimes_own_operators_is_within_a_code(first):
    body = f"""d = DequantizeLinear(a, s, z) h = Neg(d) x = QuantizeLinear(h, s, z)
        y = com.microsoft.{first}"""
    assert fused(model(body, "uint8[N, 8, H, W] a")) == "@Region"


def test_codes_that_may_be_one_off_end_a_region():
    body = """g = com.microsoft.QLinearMul(x, s, z, x, s, z, s, z)
        y = com.microsoft.QLinearMul(x, s, z, g, t, z, s, z)"""
    assert fused(model(body)) == "@Region @Region"


def test_a_conversion_that_another_node_reads_stays_for_it():
    assert fused(model(HARD_SWISH, outputs="y d")) == "DequantizeLinear @Region"


def test_a_lone_sum_is_left_to_onnxruntime():
    body = "d = DequantizeLinear(x, s, z) a = Add(d, d) y = QuantizeLinear(a, s, z)"
    assert "@" not in fused(model(body))


def test_scales_for_each_channel_stay_outside():
    body = "d = DequantizeLinear(x, scales) h = Tanh(d) y = QuantizeLinear(h, t, z)"
    assert "@" not in fused(model(body, scales=np.linspace(0.01, 0.02, 8)))


def test_convolutions_stay_quantised_and_channels_last(tmp_path):
    source = model(AMONG_CONVOLUTIONS, "uint8[1, 8, 9, 9] a", outputs="b")
    assert fused(source).count("@Region") == 1
    options = ort.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    ort.InferenceSession(convert(source).SerializeToString(), options)
    counts = Counter(node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node)
    assert counts == {"QLinearConv": 2, "Region0": 1, "Transpose": 2}


def test_signed_conversions_stay_beside_convolutions():
    source = model(AMONG_CONVOLUTIONS, "int8[1, 8, 9, 9] a", np.int8(3), outputs="b")
    assert ops(convert(source)) == ops(source)
