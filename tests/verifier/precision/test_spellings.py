"""Less usual ways to write a copy: each passes while sound, and fails once a weight is wrong."""

import numpy as np
import onnx_ir as ir
import pytest
from onnxruntime.quantization import QuantType

from poolsmith import verify
from tests.verifier.models import build, normal
from tests.verifier.precision.copies import change, cnn, half, quantized, sample

SIGNATURE = "g (float[8, 32] x) => (float[8, 32] y)"


def dense():
    return build(SIGNATURE + "{ t = MatMul(x, w) y = Tanh(t) }", 21, w=normal(32, 32))


def bfloat16_by_casts():
    rounded = normal(32, 32).astype(ir.DataType.BFLOAT16.numpy()).astype(np.float32)
    body = """{ n = Cast<to = 16>(x) u = Cast<to = 1>(n) p = MatMul(u, w)
                m = Cast<to = 16>(p) t = Cast<to = 1>(m) y = Tanh(t) }"""
    return dense(), build(SIGNATURE + body, 21, w=rounded), "bfloat16", "w"


def weights_in_blocks():
    blocks = normal(32, 32).reshape(2, 16, 32)
    scales = np.abs(blocks).max(axis=1) / 127
    codes = np.rint(blocks / scales[:, None]).reshape(32, 32).astype(np.int8)
    body = """{ w = DequantizeLinear<axis = 0, block_size = 16>(codes, scales)
                t = MatMul(x, w) y = Tanh(t) }"""
    return dense(), build(SIGNATURE + body, 21, codes=codes, scales=scales), "int8", "scales"


def contrib_operators_and_16_bits():
    options = {"activation_type": QuantType.QUInt16, "extra_options": {"UseQDQContribOps": True}}
    return cnn(), quantized(cnn(), is_static=True, **options), "int8", "w2_scale"


def one_node_left_in_float32():
    copy = quantized(cnn(), is_static=True, nodes_to_exclude=["c2_node"])
    return cnn(), copy, "int8", "w2"


def recurrent():
    model = build(
        "g (float[12, 2, 16] x) => (float[12, 1, 2, 8] y) { y = LSTM<hidden_size = 8>(x, w, r) }",
        w=normal(1, 32, 16),
        r=normal(1, 32, 8, seed=1),
    )
    return model, quantized(model, is_static=False), "int8", "w_scale"


def branch():
    model = build(
        SIGNATURE
        + """{ peak = ReduceMax<keepdims = 0>(x) positive = Greater(peak, zero)
               y = If(positive) <
                   then_branch = yes () => (float[8, 32] s) { t = MatMul(x, w) s = Tanh(t) },
                   else_branch = no () => (float[8, 32] n) { n = Neg(x) }> }""",
        w=normal(32, 32),
        zero=np.float32(0),
    )
    return model, half(model), "float16", "w"


@pytest.mark.parametrize(
    "pair",
    [
        bfloat16_by_casts,
        weights_in_blocks,
        contrib_operators_and_16_bits,
        one_node_left_in_float32,
        recurrent,
        branch,
    ],
)
def test_sound_and_then_faulty(pair):
    a, b, precision, weights = pair()
    both_branches = [sample(a), {"x": -abs(sample(a)["x"])}] if pair is branch else sample(a)
    result = verify(a, b, inputs=both_branches, precision=precision)
    assert result.equal, result.mismatch
    change(b, weights, lambda old: old * 2)
    assert "is 2x" in verify(a, b, inputs=sample(a), precision=precision).mismatch.blame


def test_an_output_that_is_a_sequence_is_said_not_to_be_judged():
    model = build(
        "g (float[8, 32] x) => (seq(float[8, 32]) y) { t = MatMul(x, w) y = SequenceConstruct(t) }",
        w=normal(32, 32),
    )
    result = verify(model, quantized(model, is_static=False), precision="int8")
    assert any("'y' is no plain tensor" in note for note in result.notes)
