"""One node at a time: where its axes come from, and why it may be left alone."""

import numpy as np
import pytest

from poolsmith import PoolsmithError, convert
from poolsmith.rewrite import Reason
from poolsmith.specs.onnx import REDUCTIONS
from tests.rewrite.checking import assert_equivalent, build, converted, ops, refusal, sites_of

X = "float[N, 3, 6, 7] x"


@pytest.mark.parametrize("opset", [7, 11, 13, 18, 21])
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceL2"])
@pytest.mark.parametrize("axes", [[1, 3], None])
def test_reductions_of_every_opset(op, opset, axes):
    is_input = opset >= (13 if op == "ReduceSum" else 18)
    spelled = "(x)" if axes is None else "(x, axes)" if is_input else f"<axes = {axes}>(x)"
    assert converted(build(X, f"y = {op}{spelled}", opset=opset, axes=axes or [0])) == f"@{op}"


@pytest.mark.parametrize("op", REDUCTIONS)
def test_every_reduction(op):
    model = build(X, f"a = Abs(x) y = {op}<keepdims = 0>(a, axes)", axes=[-1, 1])
    assert converted(model) == f"Abs @{op}"


@pytest.mark.parametrize(
    "axes",
    [
        "axes = Constant<value_ints = [2, 3]>()",
        "axes = Constant<value = int64[2] {-1, -2}>()",
        "a = Unsqueeze(two, zero) b = Neg(ones) axes = Concat<axis = 0>(a, b)",
        "s = Shape(x) rank = Size(s) axes = Range(two, rank, one)",
        "s = Shape(x) axes = Gather(s, ones)",
    ],
)
def test_axes_computed_from_constants(axes):
    model = build(X, f"{axes} y = ReduceMean(x, axes)", zero=[0], one=1, ones=[1], two=2)
    assert converted(model) == "@ReduceMean"


def test_axes_computed_from_a_size_that_varies():
    model = build(X, "s = Shape(x) axes = Gather(s, zero) y = ReduceMean(x, axes)", zero=[0])
    assert refusal(model) is Reason.RUNTIME_AXES


@pytest.mark.parametrize(
    "node",
    ["ReduceMin(x, axes)", "ReduceSum(x)", "GlobalMaxPool(x)", "LpPool<kernel_shape = [2, 2]>(x)"],
)
def test_an_unknown_rank_is_no_obstacle(node):
    feeds = {"x": np.random.default_rng(0).standard_normal((2, 3, 4, 5), np.float32)}
    assert converted(build("float[] x", f"y = {node}", axes=[-1]), feeds).startswith("@")


@pytest.mark.parametrize("order", [0, 1])
def test_indices_get_an_operator_of_their_own(order):
    body = f"y, i = MaxPool<kernel_shape = [2, 3], storage_order = {order}>(x)"
    assert converted(build(X, body, outputs="y i")) == "@MaxPoolWithIndices"
    assert converted(build(X, body)) == "@MaxPool"


def test_same_padding_stays_right_when_the_input_is_resized():
    body = 'y = AveragePool<kernel_shape = [3, 3], strides = [2, 1], auto_pad = "SAME_LOWER">(x)'
    model, result = build(X, body), convert(build(X, body))
    for value in (model.graph.input[0], result.graph.input[0]):
        value.type.tensor_type.shape.dim[2].dim_value = 9
    result.graph.output[0].ClearField("type")
    assert_equivalent(model, result)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ('auto_pad = "SAME_UPPER", dilations = [2]', Reason.SAME_WITH_DILATION),
        ('auto_pad = "SAME_UPPER", strides = [3]', Reason.NEGATIVE_SAME_PADDING),
        ('auto_pad = "VALID", strides = [2], ceil_mode = 1', Reason.VALID_WITH_CEIL),
        ("pads = [0, 2]", Reason.EMPTY_WINDOW),
    ],
)
def test_a_size_that_varies_is_judged_by_the_attributes(attributes, reason):
    model = build("float[1, 1, W] x", f"y = MaxPool<kernel_shape = [2], {attributes}>(x)")
    assert refusal(model) is reason


@pytest.mark.parametrize(
    "attributes",
    ['auto_pad = "SAME_UPPER", strides = [3]', 'auto_pad = "VALID", strides = [2], ceil_mode = 1'],
)
def test_a_fixed_size_on_which_stock_agrees_is_moved(attributes):
    model = build("float[1, 1, 8] x", f"y = MaxPool<kernel_shape = [2], {attributes}>(x)")
    assert converted(model) == "@MaxPool"


def test_pads_that_stock_refuses_are_warned_of():
    (site,) = sites_of(build(X, "y = LpPool<kernel_shape = [2, 2], pads = [2, 0, 0, 0]>(x)"))
    assert site.rewrites
    assert "refuses pads" in site.warnings[0]


def test_types_without_a_kernel():
    assert refusal(build("bfloat16[2, 3] x", "y = ReduceSum(x)"), "plain") is Reason.TYPE
    model = build(X, "a = other.Mystery(x) y = ReduceSum(a)")
    assert refusal(model, "plain") is Reason.UNKNOWN_TYPE
    assert ops(convert(model)) == "Mystery ReduceSum"


def test_an_opset_that_is_too_old():
    assert refusal(build(X, "y = GlobalMaxPool(x)", opset=6)) is Reason.OPSET


@pytest.mark.parametrize("body", ["s = Shape(x) y = ReduceProd(s)", "y = ReduceSum(w)"])
def test_what_onnxruntime_folds_is_left_to_it(body):
    assert refusal(build(X, body, w=[1.0, 2.0])) is Reason.FOLDED_BY_RUNTIME


@pytest.mark.parametrize(
    ("node", "attribute"),
    [
        ("MaxPool<kernel_shape = [2, 2], strides = [1, 0]>(x)", "strides"),
        ("MaxPool<kernel_shape = [2]>(x)", "kernel_shape"),
        ("AveragePool<kernel_shape = [2, 2], pads = [1, 1]>(x)", "pads"),
        ('AveragePool<kernel_shape = [2, 2], auto_pad = "SAME">(x)', "auto_pad"),
        ("GlobalLpPool<p = 0>(x)", "p"),
        ("ReduceSum(x, far)", "axes"),
        ("ReduceSum(x, real)", "axes"),
        ("LRN<size = 0>(x)", "size"),
    ],
)
def test_an_invalid_node_is_named_with_its_attribute(node, attribute):
    with pytest.raises(PoolsmithError, match=f"node 'culprit': attribute '{attribute}'"):
        convert(build(X, f"[culprit] y = {node}", far=[4], real=[1.0]))
