"""4-bit weights in each of their spellings, and the 8-bit floats that have no rules."""

import numpy as np
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper

from poolsmith import PoolsmithError, verify
from poolsmith.verifier import describe
from tests.verifier.models import anonymous, build, normal
from tests.verifier.precision.copies import change

BLOCK, INT4 = 16, ir.DataType.INT4.numpy()
WEIGHTS = {"table": normal(30, 48), "w1": normal(48, 40, seed=1), "w2": normal(40, 24, seed=2)}
LAYERS = {
    "table": "e = Gather(table, ids)",
    "w1": "h = MatMul(e, w1) t = Tanh(h)",
    "w2": "y = MatMul(t, w2)",
}


def network(layers, weights):
    text = f"g (int64[2, 20] ids) => (float[2, 20, 24] y) {{ {' '.join(layers.values())} }}"
    return build(text, 21, **weights)


def in_blocks(rows, bits=4):
    """Signed codes, padded to whole blocks, and their scales."""
    blocks = np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK)]).reshape(len(rows), -1, BLOCK)
    scales = np.abs(blocks).max(-1) / np.float32(2 ** (bits - 1) - 1)
    return np.rint(blocks / scales[..., None]).astype(int), scales


def packed(codes, bits=4):
    per_byte = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    fields = codes.reshape(*codes.shape[:-1], -1, per_byte) << np.arange(0, 8, bits)
    return fields.sum(-1).astype(np.uint8)


def n_bits(name, x, y, bits=4, zero_points=False):
    codes, scales = in_blocks(WEIGHTS[name].T, bits)
    zero = np.full(scales.shape, 2 ** (bits - 1) - zero_points)
    stored = {f"{name}_q": packed(codes + zero[..., None], bits), f"{name}_s": scales.ravel()}
    stored |= {f"{name}_z": packed(zero, bits).ravel()} if zero_points else {}
    sizes = "K = {}, N = {}".format(*WEIGHTS[name].shape)
    attributes = f"{sizes}, bits = {bits}, block_size = {BLOCK}"
    return f"{y} = com.microsoft.MatMulNBits<{attributes}>({x}, {', '.join(stored)})", stored


def qdq(name, x, y):
    codes, scales = in_blocks(WEIGHTS[name].T)
    codes = codes.reshape(len(codes), -1).T[: len(WEIGHTS[name])]
    read = f"{name}_r = DequantizeLinear<axis = 0, block_size = {BLOCK}>({name}_q, {name}_s)"
    stored = {f"{name}_q": codes.astype(np.int8).astype(INT4), f"{name}_s": scales.T}
    return f"{read} {y} = MatMul({x}, {name}_r)", stored


KINDS = {
    "symmetric": n_bits,
    "zero points": lambda *names: n_bits(*names, zero_points=True),
    "qdq": qdq,
}


def copy_of(layer):
    (first, one), (second, other) = layer("w1", "e", "h"), layer("w2", "t", "y")
    layers = LAYERS | {"w1": f"{first} t = Tanh(h)", "w2": second}
    return network(layers, {"table": WEIGHTS["table"], **one, **other})


SOURCE = network(LAYERS, WEIGHTS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_copy(kind):
    for copy in (copy_of(KINDS[kind]), anonymous(copy_of(KINDS[kind]))):
        result = verify(SOURCE, copy, precision="int4")
        assert result.equal, describe(result)
        assert all(15 < layer.snr_db < 30 for layer in result.precision.layers)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_scale_after_a_sound_layer(kind):
    change(copy := copy_of(KINDS[kind]), "w2_s", lambda scales: scales * 1.5)
    mismatch = verify(SOURCE, copy, precision="int4").mismatch
    assert (mismatch.tensor, mismatch.blame) == ("y", "weight 'w2': scale is 1.5x")


def test_an_outlier_that_is_cut_to_the_highest_code():
    """A block's scale is its extreme over -8, which leaves no code for as much the other way."""
    w, codes = np.zeros((16, 40), np.float32), np.zeros((16, 40), np.int8)
    w[0], w[1], codes[0], codes[1] = -8, 7.9, -8, 7
    w[2:], x = normal(14, 40, scale=0.001), normal(4, 16) * np.float32(np.arange(16) == 1)
    read = "r = DequantizeLinear<axis = 0, block_size = 16>(q, s) y = MatMul(x, r)"
    a, b = (
        build(f"g (float[4, 16] x) => (float[4, 40] y) {{ {nodes} }}", 21, **weights)
        for nodes, weights in (
            ("y = MatMul(x, w)", {"w": w}),
            (read, {"q": codes.astype(INT4), "s": np.ones((1, 40), np.float32)}),
        )
    )
    assert verify(a, b, precision="int4", inputs=x).equal


def test_a_wrong_zero_point():
    change(copy := copy_of(KINDS["zero points"]), "w1_z", lambda points: points - 0x22)
    assert "zero point is off by -2" in verify(SOURCE, copy, precision="int4").mismatch.blame


@pytest.mark.parametrize("kind", KINDS)
def test_four_bits_are_not_taken_for_eight(kind):
    copy = copy_of(KINDS[kind])
    assert "add --precision int4" in describe(verify(SOURCE, copy))
    assert "works in int4" in verify(SOURCE, copy, precision="int8").mismatch.blame


def test_other_widths():
    eight, two = (copy_of(lambda *names, n=n: n_bits(*names, bits=n)) for n in (8, 2))
    assert verify(SOURCE, eight, precision="int8").equal
    assert "rounded to only 3 levels" in verify(SOURCE, two, precision="int4").mismatch.blame


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_table(is_packed):
    codes, scales = in_blocks(WEIGHTS["table"])
    codes = codes.reshape(len(codes), -1)
    stored = packed(codes + 8) if is_packed else codes.astype(np.int8).astype(INT4)
    lookup = f"e = com.microsoft.GatherBlockQuantized<block_size = {BLOCK}>(table, ids, s)"
    copy = network(LAYERS | {"table": lookup}, WEIGHTS | {"table": stored, "s": scales})
    result = verify(SOURCE, copy, precision="int4")
    assert result.equal, describe(result)
    change(copy, "s", lambda scales: scales[::-1])
    assert verify(SOURCE, copy, precision="int4").mismatch.tensor == "e"


def test_eight_bit_floats_are_not_supported():
    layers = LAYERS | {"w2": "r = DequantizeLinear(w2, one) y = MatMul(t, r)"}
    copy = network(layers, {"table": WEIGHTS["table"], "w1": WEIGHTS["w1"], "one": np.float32(1)})
    narrow = WEIGHTS["w2"].astype(helper.tensor_dtype_to_np_dtype(ir.DataType.FLOAT8E4M3FN))
    copy.graph.initializer.append(numpy_helper.from_array(narrow, "w2"))
    assert "is not supported." in describe(verify(SOURCE, copy))
    for precision in ("int8", "float8"):
        with pytest.raises(PoolsmithError, match="does not support floats of 8 bits"):
            verify(SOURCE, copy, precision=precision)
