"""A copy that only rounds passes, however it was written and however noisy it is."""

import numpy as np
import pytest

from tests.verifier.models import anonymous, build, normal
from tests.verifier.precision.copies import (
    KINDS,
    change,
    cnn,
    converted,
    encoder,
    half,
    judged,
)

MODELS = [(cnn, ["c1", "c2", "c3", "y"]), (encoder, ["q", "k", "v", "dense"])]


def noise_by_layer(result):
    return {layer.layer: layer for layer in result.precision.layers}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("model", "layers"), MODELS)
def test_each_layer_has_the_predicted_noise(model, layers, kind):
    result = judged(model(), converted(model(), kind), kind)
    assert result.equal, result.mismatch
    noise = noise_by_layer(result)
    assert all(-6 < noise[f"{name}_node"].excess_db < 3 for name in layers)


@pytest.mark.parametrize("kind", ["half", "dynamic", "qdq", "qoperator"])
@pytest.mark.parametrize(("model", "layers"), MODELS)
def test_names_are_not_needed(model, layers, kind):
    result = judged(model(), anonymous(converted(model(), kind)), kind)
    assert result.equal, result.mismatch
    assert {f"{name}_node" for name in layers} <= set(noise_by_layer(result))


def test_names_that_moved_to_other_tensors():
    copy = converted(cnn(), "half")
    swapped = {"c1": "c2", "c2": "c1", "r1": "r2", "r2": "r1"}
    for node in copy.graph.node:
        for names in (node.input, node.output):
            names[:] = [swapped.get(name, name) for name in names]
    del copy.graph.value_info[:]
    assert judged(cnn(), copy, "half").equal


def test_an_outlier_makes_a_sound_layer_the_noisiest():
    model = encoder(outlier=100)
    result = judged(model, converted(model, "dynamic"), "dynamic")
    assert result.equal
    assert result.precision.layers[0].layer == "dense_node"
    assert result.precision.layers[0].snr_db < 20


def test_a_mask_may_become_any_large_number():
    for stand_in in (-1e4, -65504):
        copy = converted(encoder(), "half")
        change(copy, "lowest", lambda _, value=stand_in: value)
        assert judged(encoder(), copy, "half").equal


def test_an_epsilon_that_the_converter_raised_keeps_a_zero_vector_finite():
    model = build(
        """norm (float[2, 8] x) => (float[2, 8] y) {
            length = ReduceSumSquare(x, last)
            safe = Add(length, epsilon)
            root = Sqrt(safe)
            y = Div(x, root)
        }""",
        last=[-1],
        epsilon=np.float32(1e-12),
    )
    inputs = {"x": normal(2, 8) * np.float32([[0], [1]])}
    assert judged(model, half(model), "half", inputs=inputs).equal


@pytest.mark.parametrize("kind", ["half", "qdq", "qoperator_per_channel", "dynamic"])
def test_a_norm_that_was_folded_into_its_convolution(kind):
    weights, gain, shift = normal(8, 4, 3, 3), 1 + normal(8, seed=1), normal(8, seed=2)
    signature = "g (float[1, 4, 12, 12] x) => (float[1, 8, 10, 10] y)"
    model = build(
        signature + "{ c = Conv(x, w) n = BatchNormalization(c, g, b, m, v) y = Tanh(n) }",
        w=weights,
        g=gain,
        b=shift,
        m=np.zeros(8, np.float32),
        v=np.full(8, 25, np.float32),
    )
    folded = build(
        signature + "{ n = Conv(x, w, b) y = Tanh(n) }",
        w=weights * gain.reshape(-1, 1, 1, 1) / 5,
        b=shift,
    )
    copy = converted(folded, kind)
    assert judged(model, copy, kind).equal
    change(copy, "w" if kind == "half" else "w_scale", lambda old: old * 1.5)
    assert judged(model, copy, kind).mismatch.node_a.name == "c_node"


@pytest.mark.parametrize("kind", ["half", "qdq", "qoperator_per_channel"])
def test_channels_that_were_equalised_across_two_layers(kind):
    gains = np.geomspace(0.5, 2, 16, dtype=np.float32)
    model = cnn()
    change(model, "w2", lambda w: w * gains.reshape(-1, 1, 1, 1))
    change(model, "b2", lambda b: b * gains)
    assert judged(cnn(), converted(model, kind), kind).mismatch.node_a.name == "c2_node"
    change(model, "w3", lambda w: w / gains.reshape(1, -1, 1, 1))
    assert judged(cnn(), converted(model, kind), kind).equal


def test_a_fused_norm_that_the_copy_spells_out():
    signature = "g (float[4, 64] x) => (float[4, 64] y)"
    gain = 1 + normal(64)
    model = build(signature + "{ y = LayerNormalization(x, g) }", g=gain)
    spelled = build(
        signature
        + """{ m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, last)
               e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) y = Mul(n, g) }""",
        g=gain,
        last=[-1],
        epsilon=np.float32(1e-5),
    )
    inputs = {"x": normal(4, 64, scale=1) + 3}
    assert judged(model, half(spelled), "half", inputs=inputs).equal
    inputs["x"][0, 0] = 400
    assert "overflows" in judged(model, half(spelled), "half", inputs=inputs).mismatch.blame


def test_weights_that_were_truncated_to_bfloat16():
    model = cnn()
    for tensor in model.graph.initializer:
        change(model, tensor.name, lambda w: (w.view(np.uint32) & 0xFFFF0000).view(np.float32))
    assert judged(cnn(), converted(model, "bfloat"), "bfloat").equal
