"""Which convolutions become ours, and which neighbours they take along."""

import numpy as np
import onnx
import pytest

from poolsmith import convert, verify
from poolsmith.graph import load_model
from poolsmith.rewrite import apply_rewrites, find_sites
from poolsmith.rewrite.reasons import Reason
from tests.rewrite.checking import build, converted, offered, ops, refusal, sites_of

IMAGE = "float[1, 32, 32, 32] x"
SAME = "Conv<pads = [1, 1, 1, 1]>"


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape) / np.sqrt(np.prod(shape[1:])) / 4


def model(body, inputs=IMAGE, **constants):
    vector = np.linspace(0.5, 1.5, 32)
    usual = {"w": weights(32, 32, 3, 3), "b": vector, "slope": vector.reshape(32, 1, 1), "six": 6.0}
    words = body.replace("(", " ").replace(")", " ").replace(",", " ").split()
    return build(inputs, body, **{k: v for k, v in usual.items() if k in words} | constants)


def fused(body, inputs=IMAGE, **constants):
    return converted(model(body, inputs, **constants), skip=None)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv(x, w)",
        'y = Conv<auto_pad = "SAME_LOWER">(x, w, b)',
        "c = Conv(x, w, b) y = Relu(c)",
        f"c = {SAME}(x, w, b) a = Add(x, c) y = Relu(a)",
        f"c = {SAME}(x, w) a = Sum(x, x, c) y = Mul(a, slope)",
        "c = Conv(x, w, b) s = Sigmoid(c) y = Mul(c, s)",
        "c = Conv(x, w) n = BatchNormalization(c, b, b, b, b) y = Min(n, six)",
        "c = Conv(x, w, b) p = Greater(c, slope) y = Where(p, c, six)",
        f"a = LeakyRelu(x) c = {SAME}(a, w, b) y = Add(c, x)",
        f"a = PRelu(x, slope) y = {SAME}(a, w)",
        f"s = Sigmoid(x) y = {SAME}(s, w)",  # The padding stays 0, not sigmoid(0).
        f"n = BatchNormalization(x, b, b, b, b) s = Sigmoid(n) a = Mul(n, s) y = {SAME}(a, w)",
    ],
)
def test_takes_the_elementwise_work_on_both_sides(body):
    assert fused(body) == "@Convolution"


@pytest.mark.parametrize(
    ("pad", "conv", "amounts", "left"),
    [
        ("Pad(a, p)", SAME, [0, 0, 1, 2, 0, 0, 3, 0], "@Convolution"),
        ('Pad<mode = "reflect">(a, p)', "Conv", [0, 0, 1, 2, 0, 0, 3, 0], "@Convolution"),
        ('Pad<mode = "edge">(a, p)', "Conv", [0, 0, 1, 1, 0, 0, 1, 1], "@Convolution"),
        ('Pad<mode = "edge">(a, p)', SAME, [0, 0, 1, 1, 0, 0, 1, 1], "Tanh Pad @Convolution"),
        ("Pad(a, p, six)", "Conv", [0, 0, 1, 1, 0, 0, 1, 1], "Tanh Pad @Convolution"),
        ("Pad(a, p)", "Conv", [0, 0, -1, 1, 0, 0, 1, 1], "Tanh Pad @Convolution"),
        ("Pad(a, p)", "Conv", [1, 0, 1, 1, 0, 0, 1, 1], "Tanh Pad @Convolution"),
    ],
)
def test_takes_a_pad_only_if_its_own_padding_gives_the_same(pad, conv, amounts, left):
    assert fused(f"a = Tanh(x) t = {pad} y = {conv}(t, w)", p=amounts) == left


@pytest.mark.parametrize(
    ("inputs", "left"),
    [
        ("float[N, 32, H, W] x, float[1, 32, 1, 1] z", "@Convolution"),
        ("float[N, 32, H, W] x, float[N, 32, H, W] z", "@Convolution Add"),  # Names prove nothing.
        ("float[1, 32, 32, 32] x, float[2, 32, 32, 32] z", "@Convolution Add"),
        ("float[1, 32, 32, 32] x, float[1, 1, 1, 1, 1] z", "@Convolution Add"),
        ("float[2, 32, 32, 32] x, float[2, 1, 32, 1] z", "@Convolution"),
    ],
)
def test_takes_an_operand_only_if_it_is_proved_to_broadcast(inputs, left):
    assert fused(f"c = {SAME}(x, w) y = Add(c, z)", inputs) == left


def test_a_residual_block_at_dynamic_sizes():
    body = """a = LeakyRelu(x) c = Conv<pads = [6, 6], dilations = [2]>(a, v, b) r = Add(c, x)
        e = LeakyRelu(r) d = Conv<pads = [3, 3]>(e, v, b) y = Add(d, r)"""
    assert fused(body, "float[N, 32, W] x", v=weights(32, 32, 7)) == "@Convolution @Convolution"


def test_a_residual_across_a_pad_at_dynamic_sizes():
    body = 't = Pad<mode = "reflect">(x, p) c = Conv(t, w) y = Add(c, x)'
    assert fused(body, "float[N, 32, H, W] x", p=[0, 0, 1, 1] * 2) == "@Convolution"


def test_the_later_of_two_convolutions_adds():
    body = "c = Conv(x, w) d = Conv(x, w, b) a = Add(c, d) y = Relu(a)"
    assert fused(body) == "@Convolution @Convolution"


@pytest.mark.parametrize(
    ("activation", "left"),
    [
        ("LeakyRelu(c)", "@Convolution LeakyRelu"),
        ("PRelu(c, slope)", "@Convolution @Region"),
        ("LeakyRelu<alpha = 0.2>(c)", "@Convolution"),
    ],
)
def test_a_small_leak_runs_only_on_the_way_in(activation, left):
    assert fused(f"c = Conv(x, w) y = {activation}") == left
    assert fused(f"c = Conv(x, w) a = {activation} y = Conv(a, w)") == "@Convolution @Convolution"


@pytest.mark.parametrize("activation", ["y = LeakyRelu(c)", "t = Mul(c, leak) y = Max(c, t)"])
def test_verifies_when_an_activation_shrinks_most_results(activation):
    constants = {"v": weights(64, 128, 3, 3), "shift": np.full(64, -0.2), "leak": 0.01}
    source = model(f"c = Conv(x, v, shift) {activation}", "float[1, 128, 48, 48] x", **constants)
    result = convert(source)
    assert ops(result).startswith("@Convolution")
    x = np.random.default_rng(1).standard_normal((1, 128, 48, 48), np.float32)
    assert verify(source, result, inputs={"x": x}).equal


def test_a_small_saving_is_not_worth_a_transform():
    source = model("y = Conv<strides = [2]>(x, v)", "float[1, 256, 4000] x", v=weights(256, 256, 3))
    (site,) = find_sites(graph := load_model(source))
    (node,) = apply_rewrites(graph, site.rewrites[:1]).graph
    assert node.attributes.get_ints("tile_shape") == (1,)


def test_a_value_that_others_need_stays():
    both = model("c = Conv(x, w) y = Relu(c)", outputs="y c")
    assert converted(both) == "@Convolution Relu"
    shared = model("a = Tanh(x) y = Conv(a, w)", outputs="y a")
    assert converted(shared) == "Tanh @Convolution"
    assert fused("c = Conv(x, w) t = Transpose<perm = [0, 1, 3, 2]>(c) y = Add(c, t)").startswith(
        "@Convolution Transpose"
    )


def test_a_norm_keeps_its_activation():
    body = "n = InstanceNormalization(x, b, b) a = Relu(n) y = Conv(a, w)"
    assert fused(body) == "@Region @Convolution"


def test_a_stock_convolution_keeps_its_activation():
    body = "c = Conv(x, v) a = Relu(c) y = Conv(a, w)"
    assert fused(body, v=weights(32, 32, 1, 1)) == "Conv Relu @Convolution"


def test_the_file_keeps_the_sources_weights_and_nodes():
    source = model(f"c = {SAME}(x, w, b) y = Relu(c)")
    result = convert(source)
    assert list(result.graph.initializer) == list(source.graph.initializer)
    assert ops(convert(result, to="stock")) == "Conv Relu"


@pytest.mark.parametrize(("shape", "group"), [((32, 32, 1, 1), 1), ((32, 1, 3, 3), 32)])
def test_1x1_and_depthwise_ones_are_left_to_onnxruntime(shape, group):
    assert not sites_of(model(f"y = Conv<group = {group}>(x, v)", v=weights(*shape)))


def test_few_channels_are_offered_only_for_measuring():
    narrow = model("y = Conv(x, v)", "float[1, 16, 64, 64] x", v=weights(32, 16, 3, 3))
    assert converted(narrow) == "Conv"
    assert offered(narrow, "convolution") == ["@Convolution"]


@pytest.mark.parametrize(
    ("reason", "body", "inputs"),
    [
        (Reason.FEW_CHANNELS, "y = Conv<group = 16>(x, w)", "float[1, 512, 32, 32] x"),
        (Reason.FEW_PRODUCTS, "y = Conv(x, w)", "float[1, 32, 3, 3] x"),
        (Reason.WEIGHTS_NOT_CONSTANT, "y = Conv(x, v)", f"{IMAGE}, float[32, 32, 3, 3] v"),
        (Reason.TYPE, "v = Cast<to = 10>(w) y = Conv(x, v)", "float16[1, 32, 32, 32] x"),
        (Reason.LARGE_WINDOW, "y = Conv<strides = [3, 3]>(x, w)", IMAGE),
        (Reason.LARGE_WINDOW, "y = Conv<strides = [2, 2], dilations = [2, 2]>(x, w)", IMAGE),
        (Reason.INVALID_CONVOLUTION, "y = Conv<group = 5>(x, w)", IMAGE),
        (Reason.INVALID_CONVOLUTION, "y = Conv(x, w, slope)", IMAGE),
        (
            Reason.SAME_WITH_DILATION,
            'y = Conv<auto_pad = "SAME_UPPER", dilations = [2, 2]>(x, w)',
            IMAGE,
        ),
        (Reason.QUANTIZED_CONVOLUTION, "c = Conv(x, w) y = QuantizeLinear(c, six)", IMAGE),
    ],
)
def test_refusals(reason, body, inputs):
    assert refusal(model(body, inputs), "convolution") is reason


def test_weights_of_an_outer_graph_would_be_transformed_in_every_run():
    branch = "g () => (float[1, 32, 30, 30] c) { c = Conv(x, w) }"
    body = f"y = If<then_branch = {branch}, else_branch = {branch.replace('c', 'd')}>(flag)"
    nested = model(body, f"{IMAGE}, bool flag")
    onnx.shape_inference.infer_shapes(nested, strict_mode=True)
    assert refusal(nested, "convolution") is Reason.WEIGHTS_NOT_CONSTANT
