"""The run in float64 computes what the model does, with more digits."""

import numpy as np
import pytest

from poolsmith import convert
from poolsmith.graph import infer_shapes, load_model
from poolsmith.verifier.arbiter import formulas
from poolsmith.verifier.arbiter.float64 import Float64
from poolsmith.verifier.arbiter.rounding import Rounding
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pieces import cut
from tests.verifier.models import build, chain, cnn, normal

X = normal(2, 4, 6, 6)
AFFINE = {"s": normal(4, seed=1), "b": normal(4, seed=2)}
GROUPS = (
    "g (float[2, 4, 6, 6] x) => (float[] y) { y = GroupNormalization<num_groups = 2>(x, s, b) }"
)


def both_ways(model, x, rounding=None):
    infer_shapes(graph := load_model(model))
    tested = ModelUnderTest("A", "a", graph, 1, ())
    (exact,) = Float64(tested).run(cut(tested, graph.graph.outputs), tested.fed({"x": x}), rounding)
    return exact, tested.open_whole()({"x": x})[0]


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (chain("y = InstanceNormalization<epsilon = 0.1>(x, s, b)", **AFFINE), X),
        (build(GROUPS, 21, **AFFINE), X),
        (chain("y = GlobalLpPool<p = 3>(x)"), X),
        (chain('y = Resize(x, "", "", sizes)', sizes=[2, 4, 9, 9]), X),
        (cnn(), normal(2, 3, 12, 12)),
        (convert(cnn()), normal(2, 3, 12, 12)),
    ],
)
def test_agrees_with_onnxruntime(model, x):
    np.testing.assert_allclose(*both_ways(model, x), atol=1e-5)


@pytest.mark.parametrize(
    ("attributes", "x", "w"),
    [
        ("<dilations = [3], pads = [4, 1]>", (2, 4, 30), (6, 4, 5)),
        ('<auto_pad = "SAME_LOWER", strides = [2, 3]>', (1, 3, 9, 10), (5, 3, 2, 3)),
        ("<group = 2, pads = [1, 0, 1, 2]>", (2, 4, 7, 6), (6, 2, 3, 3)),
        ("<pads = [0, 1, 1, 0, 1, 1], strides = [2, 1, 1]>", (1, 2, 7, 5, 4), (3, 2, 1, 3, 3)),
    ],
)
def test_a_convolution_has_all_its_digits(monkeypatch, attributes, x, w):
    """On whole numbers, stock's sums are exact too, until a far bias drowns them."""
    monkeypatch.setattr(formulas, "_BLOCK_VALUES", 200)
    x, w = (np.round(normal(*shape, scale=3)) for shape in (x, w))
    declared, far = f"float{list(x.shape)}", np.full(len(w), 2**40, np.float32)
    _, sums = both_ways(chain(f"y = Conv{attributes}(x, w)", x=declared, w=w), x)
    exact, _ = both_ways(chain(f"y = Conv{attributes}(x, w, b)", x=declared, w=w, b=far), x)
    np.testing.assert_array_equal(exact - 2**40, sums)


def test_keeps_the_digits_that_float32_loses():
    exact, stock = both_ways(chain("t = Add(x, far) y = Sub(t, far)", far=np.float32(1e8)), X)
    assert not stock.any()
    np.testing.assert_allclose(exact, X, atol=1e-7)


def test_rounding_is_a_few_ulps_and_keeps_ties():
    x = np.round(X * 4) / 8
    moved, stock = both_ways(chain("y = Mul(x, two)", two=np.float32(2)), x, Rounding(4, seed=0))
    assert 1e-7 < np.abs(moved[x != 0] / stock[x != 0] - 1).max() < 5e-7
    assert len(np.unique(moved)) == len(np.unique(x))


def test_rounding_leaves_counts_whole():
    moved, stock = both_ways(chain("c = Ceil(x) y = ReduceSum(c)"), X, Rounding(4, seed=0))
    assert moved == stock


def test_fills_with_the_same_bytes_keep_their_own_types():
    nodes = """s = Shape(x)
        zeros = ConstantOfShape<value = float[1] {0}>(s)
        places = ConstantOfShape<value = int32[1] {0}>(s)
        z = Add(x, zeros)
        y = GatherElements(z, places)"""
    model = build(f"g (float[2, 4, 6, 6] x) => (float[] y) {{ {nodes} }}")
    np.testing.assert_array_equal(*both_ways(model, X))
