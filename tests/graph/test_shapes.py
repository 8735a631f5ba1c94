import onnx_ir as ir
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from poolsmith.graph import infer_shapes, load_model, to_proto
from poolsmith.specs import Window
from tests.graph.builders import computes_like_weighted_model, parse, save_external


def inferred(text, input_shapes=None, **versions):
    """The value named `v`."""
    model = load_model(parse(text, **versions))
    infer_shapes(model, input_shapes)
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
