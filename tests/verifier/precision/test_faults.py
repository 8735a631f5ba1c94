"""Each planted fault is blamed on its layer, with its cause."""

import numpy as np
import pytest

from poolsmith import verify
from tests.verifier.models import anonymous, build, normal
from tests.verifier.precision.copies import (
    change,
    cnn,
    converted,
    encoder,
    half,
    judged,
    node_of,
    sample,
    set_attribute,
    set_input,
)

STATIC = ["qdq", "qdq_per_channel", "qoperator", "qoperator_per_channel"]
PER_CHANNEL = ["qdq_per_channel", "qoperator_per_channel"]
FLOATS = ["half", "half_inside", "bfloat"]


def times(name, factor):
    return lambda model: change(model, name, lambda old: old * np.float32(factor))


def edit(name, how):
    return lambda model: change(model, name, how)


def drop_bias(model):
    node_of(model, "c2").input.pop()


def count_padding(model):
    set_attribute(model, "smooth", "count_include_pad", 1)


def misread_zero_point(model):
    set_input(model, "c3", 2, np.uint8(8))


def skip_the_relu(model):
    node_of(model, "r2").op_type = "Identity"


def read_the_keys(model):
    node_of(model, "mixed").input[1] = "k"


def noisy_encoder():
    return encoder(outlier=100)


ONE_CHANNEL = 1 + (np.arange(16) == 5)
FAULTS = [
    (cnn, [*STATIC, "dynamic"], times("w2_scale", 2), "c2", "'w2': scale is 2x"),
    (cnn, STATIC, times("w4_scale", 0.5), "y", "scale is 0.5x"),
    (cnn, PER_CHANNEL, edit("w2_scale", lambda s: s[::-1]), "c2", "in reverse order"),
    (cnn, PER_CHANNEL, edit("w2_scale", lambda s: np.roll(s, 5)), "c2", "in the wrong order"),
    (cnn, PER_CHANNEL, times("w3_scale", ONE_CHANNEL), "c3", "scale is 2x in channel 5"),
    (cnn, STATIC, edit("w2_zero_point", lambda z: z + 3), "c2", "zero point is off by 3"),
    (cnn, STATIC, edit("w2_quantized", lambda w: w.clip(-12, 12)), "c2", "of values clipped"),
    (cnn, [*STATIC, *FLOATS], drop_bias, "c2", "bias is missing"),
    (cnn, STATIC, edit("b2_quantized", np.zeros_like), "c2", "bias is missing"),
    (cnn, ["qdq"], times("r2_scale", 1 / 8), "c2", "% of values clipped"),
    (cnn, ["qoperator"], times("c2_scale", 1 / 4), "c2", "% of values clipped"),
    (cnn, ["qdq"], times("c3_scale", np.inf), "c3", "scale is not finite"),
    (cnn, ["qdq"], edit("c3_zero_point", lambda _: -128), "c3", "% of values clipped"),
    (cnn, ["qdq"], edit("r2_zero_point", lambda _: -20), "c2", "Relu 'r2_node' is missing"),
    (cnn, ["qoperator"], misread_zero_point, "c3", "zero point 8, but it was written with 0"),
    (cnn, [*FLOATS, "qdq", "qoperator"], count_padding, "smooth", "count_include_pad: 0 in A, 1"),
    (cnn, FLOATS, edit("six", lambda _: 3), "sum", "is 6 in A, 3 in B"),
    (cnn, FLOATS, skip_the_relu, "c2", "Relu 'r2_node' is missing"),
    (cnn, ["half"], times("w2", 1.01), "c2", "every value is 1.01x"),
    (noisy_encoder, ["dynamic", "dynamic_per_channel"], times("wv_scale", 2), "v", "scale is 2x"),
    (encoder, ["dynamic"], times("table_scale", 2), "x", "scale is 2x"),
    (encoder, ["dynamic"], edit("wk_quantized", np.transpose), "k", "'wk' is transposed"),
    (encoder, ["half", "dynamic"], read_the_keys, "mixed", "reads 'k' in place of 'v'"),
    (encoder, ["half"], edit("lowest", lambda _: -np.inf), "penalty", "overflows float16"),
    (encoder, ["half"], edit("lowest", lambda _: -2), "penalty", "in A, -2 in B"),
]


@pytest.mark.parametrize(
    ("model", "kind", "plant", "layer", "cause"),
    [(model, kind, *rest) for model, kinds, *rest in FAULTS for kind in kinds],
)
def test_a_fault_is_blamed_on_its_layer(model, kind, plant, layer, cause):
    copy = converted(model(), kind)
    plant(copy)
    result = judged(model(), copy, kind)
    assert result.exit_code == 1
    assert result.mismatch.node_a.name == f"{layer}_node"
    assert cause in result.mismatch.blame


@pytest.mark.parametrize("kind", ["qdq", "qoperator"])
def test_a_fault_is_found_without_names(kind):
    copy = converted(cnn(), kind)
    drop_bias(copy)
    assert judged(cnn(), anonymous(copy), kind).mismatch.node_a.name == "c2_node"


@pytest.mark.parametrize("kind", ["half", "half_inside"])
def test_an_overflow_that_the_cpu_hides(kind):
    model = encoder(offset=300)
    mismatch = judged(model, converted(model, kind), kind).mismatch
    assert mismatch.node_a.name == "square_node"
    assert mismatch.blame.startswith("overflows float16")


def test_a_small_bias_that_is_missing():
    model = cnn()
    change(model, "b3", lambda bias: bias / 10)
    copy = converted(model, "qoperator")
    node_of(copy, "c3").input.pop()
    result = judged(model, copy, "qoperator")
    assert "bias is missing" in result.mismatch.blame
    assert max(layer.excess_db for layer in result.precision.layers) < 9


def test_bfloat16_has_room_for_that_square():
    model = encoder(offset=300)
    assert judged(model, converted(model, "bfloat"), "bfloat").equal


def test_a_large_constant_that_is_no_mask():
    model = build(
        "g (float[4, 8] x) => (float[4, 8] y) { t = Add(x, big) y = Log(t) }", big=np.float32(1e6)
    )
    mismatch = judged(model, half(model), "half").mismatch
    assert mismatch.node_a.name == "t_node"
    assert mismatch.blame == "overflows float16, which changes the result of Log 'y_node'"


def test_a_divisor_that_underflows():
    model = build(
        "g (float[4, 8] x) => (float[4, 8] y) { s = Mul(x, x) r = Sqrt(s) y = Div(x, r) }"
    )
    result = judged(model, half(model), "half", inputs={"x": normal(4, 8, scale=1e-4)})
    assert "underflows float16" in result.mismatch.blame


@pytest.mark.parametrize(("kind", "found"), [("bfloat", "bfloat16"), ("qdq", "int8")])
def test_a_copy_that_is_coarser_than_stated(kind, found):
    result = verify(cnn(), converted(cnn(), kind), inputs=sample(cnn()), precision="float16")
    assert result.mismatch.blame == f"works in {found}, which is coarser than float16"


def test_generated_inputs_only_warn_of_clipping():
    copy = converted(cnn(), "qdq")
    times("r2_scale", 1 / 8)(copy)
    result = judged(cnn(), copy, "qdq", inputs=None)
    assert result.equal
    warning, clipping = result.precision.notes
    assert "cannot judge calibration" in warning
    assert "'c2_node'" in clipping
