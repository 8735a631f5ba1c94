import onnx_ir as ir
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from poolsmith.graph import infer_shapes, load_model, to_proto
from poolsmith.graph.shapes.proof import prove_shapes
from poolsmith.graph.shapes.symbols import in_declared_symbols
from poolsmith.specs import Window
from tests.graph.builders import computes_like_weighted_model, parse, save_external


def inferred(text, input_shapes=None, **versions):
    """The value named `v`."""
    model = load_model(parse(text, **versions))
    infer_shapes(model, input_shapes)
    return value_of(model)


def proved(text, **versions):
    """The sizes of the value named `v`, with None for each that is not fixed."""
    model = load_model(parse(text, **versions))
    prove_shapes(model)
    shape = value_of(model).shape
    return shape and [size if isinstance(size, int) else None for size in shape]


def value_of(model):
    values = (value for node in model.graph.all_nodes() for value in node.outputs)
    return next(value for value in values if value.name == "v")


@pytest.mark.parametrize("declared", ["", "<float[1, 4] v>", "<int64[N, 4] v>", "<float[9] v>"])
def test_missing_or_wrong_declarations_give_way(declared):
    v = inferred(f"g (float[N, 4] x) => (float[N, 4] y) {declared} {{ v = Relu(x) y = Neg(v) }}")
    assert (v.dtype, v.shape) == (ir.DataType.FLOAT, ir.Shape(["N", 4]))


@pytest.mark.parametrize(("first", "shape"), [("float[2] a", [3, 5]), ("float[7] a", None)])
def test_declarations_fill_gaps_unless_any_is_stale(first, shape):
    v = inferred(f"""g (float[2] x) => (float[?, ?] y) <{first}, float[3, 5] b> {{
        a = Relu(x) b = other.Thing(a) v = Neg(b) y = Neg(v) }}""")
    assert (v.dtype, v.shape) == (ir.DataType.FLOAT, shape and ir.Shape(shape))


def test_outputs_keep_their_declaration_unless_sizes_are_given():
    text = "g (float[N, 4] x) => (float[batch, 4] v) { v = Relu(x) }"
    assert inferred(text).shape == ["batch", 4]
    assert inferred(text, {"x": (3, 4)}).shape == [3, 4]


@pytest.mark.parametrize(("ir_version", "static"), [(3, True), (4, False)])
def test_an_initializer_that_is_an_input_is_constant_only_in_version_3(ir_version, static):
    text = """g (float[6] x, int64[2] s) => (float[?, ?] y) <int64[2] s = {2, 3}> {
        v = Reshape(x, s) y = Neg(v) }"""
    assert (inferred(text, opset=9, ir_version=ir_version).shape == [2, 3]) == static


def test_a_computed_reshape_has_a_rank_in_old_opsets():
    text = """g (float[N, 6] x, float[N, 2, 3] like) => (float[N, 2, 3] y) {
        s = Shape(like) v = Reshape(x, s) y = Neg(v) }"""
    assert len(inferred(text, opset=11).shape) == 3


def test_quantised_operators_are_seen_through():
    v = inferred("""g (uint8[1, 8, 8, 3] x, float s, uint8 z) => (uint8[?, ?, ?, ?] y) {
        a = com.microsoft.QLinearAdd(x, s, z, x, s, z, s, z)
        c = com.microsoft.QLinearConcat<axis = 3>(s, z, a, s, z, x, s, z)
        v = com.microsoft.QLinearAveragePool<kernel_shape = [3, 3], channels_last = 1>(
            c, s, z, s, z)
        y = Identity(v) }""")
    assert (v.dtype, v.shape) == (ir.DataType.UINT8, ir.Shape([1, 6, 6, 6]))


def test_values_in_subgraphs_are_inferred():
    v = inferred("""g (float[2, 3] x, bool c) => (float[?, ?] y) {
        y = If<then_branch = t () => (float[?, ?] a) { v = Transpose(x) a = Neg(v) },
               else_branch = e () => (float[?, ?] b) { b = Neg(x) }>(c) }""")
    assert v.shape == [3, 2]


def test_weights_are_not_read(tmp_path):
    model = load_model(save_external(tmp_path / "m.onnx"))
    hidden = (tmp_path / "weights.bin").rename(tmp_path / "hidden")
    infer_shapes(model)
    hidden.rename(tmp_path / "weights.bin")
    assert model.graph[0].outputs[0].shape == [2, 32]
    assert computes_like_weighted_model(to_proto(model))


@settings(derandomize=True, deadline=None)
@given(*[st.integers(1, 4)] * 3, *[st.integers(0, 4)] * 2, st.integers(1, 12))
def test_ceil_mode_counts_windows_as_the_spec_does(kernel, stride, dilation, before, after, size):
    window = Window(kernel, stride, dilation, (before, after), ceil_mode=True)
    assume(before + size + after >= window.extent)
    v = inferred(f"""g (float[1, 1, {size}] x) => (float[?, ?, ?] y) {{
        v = MaxPool<kernel_shape = [{kernel}], strides = [{stride}], dilations = [{dilation}],
                    pads = [{before}, {after}], ceil_mode = 1>(x)
        y = Neg(v) }}""")
    assert v.shape[2] == window.count(size)


def test_rank_survives_a_fourier_transform():
    v = inferred("""g (float[N, T, 1] x, int64 step, float[W] window) => (float[?, ?, ?, ?] y) {
        spectrum = STFT(x, step, window) v = Abs(spectrum) y = Neg(v) }""")
    assert (v.dtype, len(v.shape)) == (ir.DataType.FLOAT, 4)


@pytest.mark.parametrize("op", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_onnxruntimes_normalisations_keep_their_shape_in_old_opsets(op):
    text = f"g (float[N, 4] x, float[4] s) => (float[N, 4] v) {{ v = {op}(x, s) }}"
    assert proved(text, opset=13) == [None, 4]


def test_a_domain_need_not_be_imported():
    text = "g (float[N, 4] x) => (float[N, 4] v) { v = ai.onnx.ml.Binarizer(x) }"
    assert proved(text) == [None, 4]


def test_a_negative_size_is_unknown():
    text = """g (float[-1, 2, -1] x) => (float[-1, 2, -1] y) {
        v = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x) y = Neg(v) }"""
    assert proved(text) == [None, 2, None]
    assert not isinstance(inferred(text).shape[2], int)


@pytest.mark.parametrize(
    ("body", "sizes"),
    [
        ("v = Relu(x)", [None, 4]),
        ("v = Squeeze(x)", None),
        ("v = other.Thing(x)", None),
        (
            """v = Loop(n, , x) <body = b (int64 i, bool c, float[1, 4] s)
            => (bool d, float[1, 4] t) { d = Identity(c) t = Concat<axis = 0>(s, s) }>""",
            None,
        ),
    ],
)
def test_a_declared_output_proves_nothing(body, sizes):
    assert proved(f"g (float[N, 4] x, int64 n) => (float[1, 4] v) {{ {body} }}") == sizes


def test_what_a_loop_declares_of_its_state_proves_nothing():
    assert not proved("""g (float[1, 4] x, int64 n) => (float[?, 4] y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[1, 4] s) => (bool d, float[?, 4] t)
            { d = Identity(c) v = Neg(s) t = Concat<axis = 0>(v, s) }> }""")


def test_two_inputs_do_not_share_a_size_by_naming_it_alike():
    model = load_model(parse("g (float[N, N] x, float[N, ?] z) => (float[N, N] v) {v = Neg(x)}"))
    prove_shapes(model)
    x, z = (tuple(dim.value for dim in value.shape) for value in model.graph.inputs)
    assert len({*x, *z}) == 4
    assert value_of(model).shape == list(x)
    assert in_declared_symbols((*x, *z, f"{z[0]} - 1")) == ("N", "N", "N", None, "N - 1")


def test_a_pool_that_onnxruntime_sizes_differently_has_only_a_rank():
    assert (
        proved("""g (float[1, 1, 9] x) => (float[?, ?, ?] v) {
        v = MaxPool<kernel_shape = [3], dilations = [2], auto_pad = "SAME_UPPER">(x) }""")
        == [None] * 3
    )


@pytest.mark.parametrize(
    ("body", "sizes"),
    [
        ("v = com.microsoft.Attention<num_heads = 2>(x, w, b)", [None, 5, 8]),
        ("v = com.microsoft.Attention<qkv_hidden_sizes = [4, 4, 16]>(x, w, b)", [None, 5, None]),
        ("v = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x)", [None, 5, None]),
        ("v = com.microsoft.SkipLayerNormalization(x, x, b)", [None, 5, 8]),
        ("y, , , v = com.microsoft.SkipLayerNormalization(x, x, b)", [None, 5, 8]),
        ("y, v = com.microsoft.SkipLayerNormalization(x, x, b)", [None, 5, 1]),
        ("v, m = com.microsoft.EmbedLayerNormalization(ids, , w, w, , b, b)", [None, 5, 24]),
        ("v = com.microsoft.MatMulIntegerToFloat(q, q, b, b)", [8, 8]),
        ("v = com.microsoft.MatMulNBits<K = 8, N = 6, block_size = 16>(x, q, b)", [None, 5, 6]),
    ],
)
def test_sizes_survive_the_operators_of_optimised_transformers(body, sizes):
    inputs = "float[N, 5, 8] x, float[8, 24] w, float[24] b, int32[N, 5] ids, uint8[8, 8] q"
    assert proved(f"g ({inputs}) => (float[?] z) {{ {body} z = Neg(b) }}") == sizes
