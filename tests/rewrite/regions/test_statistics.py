"""Moments, normalisation and masked means, as each exporter spells them."""

import numpy as np
import pytest

from tests.rewrite.checking import build
from tests.rewrite.regions.checking import fused, primitives

X = "float[N, 4, 5, 6] x"
CENTRED = "m = ReduceMean(x, axes) d = Sub(x, m)"
VARIANCE = f"{CENTRED} q = Pow(d, two) v = ReduceMean(q, axes)"
ROOT = "e = Add(v, eps) r = Sqrt(e)"
PYTORCH = f"{VARIANCE} {ROOT} n = Div(d, r) a = Mul(n, gamma) y = Add(a, beta)"


def model(body, axes=(1,), along=(4, 1, 1), inputs=X, **options):
    gamma = np.arange(1.0, np.prod(along) + 1).reshape(along)
    numbers = {"two": 2.0, "one": 1.0, "zero": 0.0, "eps": 1e-3, "gamma": gamma, "beta": -gamma}
    return build(inputs, body, axes=list(axes), **numbers | options)


@pytest.mark.parametrize(
    "body",
    [
        VARIANCE,
        f"{CENTRED} q = Mul(d, d) v = ReduceMean<keepdims = 0>(q, axes)",
        """m = ReduceMean<keepdims = 0>(x, axes) k = Unsqueeze(m, axes) d = Sub(x, k)
            q = Mul(d, d) v = ReduceMean(q, axes)""",
        """q = Mul(x, x) s = ReduceMean(q, axes) m = ReduceMean(x, axes)
            mm = Pow(m, two) v = Sub(s, mm)""",
    ],
)
def test_a_variance_becomes_the_stable_primitive(body):
    assert "reduce_variance" in primitives(model(body, outputs="m v"))


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean(x, last) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, axes)",
        "m = ReduceMean<keepdims = 0>(x, axes) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, axes)",
        "r = Relu(x) m = ReduceMean(r, axes) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, axes)",
    ],
)
def test_what_is_no_variance(body):
    square = model(body, inputs="float[4, 4] x", outputs="v", last=[0])
    assert "reduce_variance" not in primitives(square)


@pytest.mark.parametrize(
    "body",
    [
        PYTORCH,
        f"{VARIANCE} e = Add(eps, v) r = Sqrt(e) c = Sub(x, m) n = Div(c, r) y = Mul(gamma, n)",
        f"{VARIANCE} {ROOT} i = Reciprocal(r) n = Mul(i, d) a = Mul(gamma, n) y = Add(beta, a)",
        f"{VARIANCE} e = Add(v, eps) i = Pow(e, power) n = Mul(d, i) y = Mul(n, gamma)",
        # PyTorch's var(keepdim=True)
        f"""{CENTRED} q = Mul(d, d) flat = ReduceMean<keepdims = 0>(q, axes)
        v = Unsqueeze(flat, axes) {ROOT} n = Div(d, r) y = Mul(n, gamma)""",
        # tf.nn.batch_normalization
        f"""{VARIANCE} {ROOT} i = Div(one, r) g = Mul(i, gamma) a = Mul(x, g) b = Mul(m, g)
        c = Sub(beta, b) y = Add(a, c)""",
        # Keras 3
        f"""{CENTRED} q = Mul(d, d) s = ReduceMean(q, axes) k = ReduceMean(d, axes) kk = Mul(k, k)
        w = Sub(s, kk) v = Max(w, zero) {ROOT} i = Reciprocal(r) g = Mul(i, gamma) y = Mul(d, g)""",
    ],
)
def test_normalisation_over_channels(body):
    assert "reduce_variance" in primitives(model(body, power=-0.5))


def test_transposes_are_absorbed_into_the_axes():
    inner = PYTORCH.replace("ReduceMean(x, axes)", "ReduceMean<axes = [-1]>(x)")
    inner = inner.replace("ReduceMean(q, axes)", "ReduceMean<axes = [-1]>(q)")
    body = f"x = Transpose<perm = [0, 2, 3, 1]>(u) {inner} z = Transpose<perm = [0, 3, 1, 2]>(y)"
    convnext = model(body, along=(4,), inputs="float[N, 4, 5, 6] u", outputs="z", opset=13)
    assert "transpose" in primitives(convnext)


TOKENS = "float[2, 5, 6] x, int64[2, 5] mask"
SPREAD = "u = Unsqueeze(mask, last) s = Shape(x) e = Expand(u, s) w = Cast<to = 1>(e)"
TOTAL = "t = ReduceSum<keepdims = 0>(p, axes)"
COUNT = "c = ReduceSum<keepdims = 0>(w, axes)"


@pytest.mark.parametrize(
    "body",
    [
        f"{SPREAD} p = Mul(x, w) {TOTAL} {COUNT} k = Clip(c, eps) y = Div(t, k)",
        f"{SPREAD} p = Mul(w, x) {TOTAL} {COUNT} k = Max(two, c) y = Div(t, k)",
        f"""u = Unsqueeze(mask, last) w = Cast<to = 1>(u) p = Mul(x, w) {TOTAL}
        c = ReduceSum(mask, axes) k = Cast<to = 1>(c) y = Div(t, k)""",
    ],
)
def test_masked_mean(body):
    assert "Mul" not in fused(model(body, inputs=TOKENS, last=[-1]))


def test_a_mean_over_a_filled_mask():
    body = f"""u = Unsqueeze(mask, last) off = Cast<to = 9>(u) p = Where(off, zero, x) {TOTAL}
        on = Not(off) w = Cast<to = 1>(on) {COUNT} k = Clip(c, eps) y = Div(t, k)"""
    assert fused(model(body, inputs=TOKENS, last=[-1])) == "Unsqueeze @Region"


@pytest.mark.parametrize("length", [1, 5])
def test_a_mask_whose_sizes_only_have_the_same_names_may_broadcast(length):
    body = f"p = Mul(x, w) {TOTAL} {COUNT} y = Div(t, c)"
    feeds = {"x": np.arange(60, dtype="f").reshape(2, 5, 6), "w": np.ones((2, length, 1), "f")}
    assert primitives(model(body, inputs="float[B, S, 6] x, float[B, S, 1] w"), feeds)


@pytest.mark.parametrize(
    ("axes", "along"), [((2, 3), (4, 1, 1)), ((1, 3), (4, 1, 1)), ((-1,), (6,))]
)
def test_any_axes_and_any_values_that_others_read(axes, along):
    assert "reduce_variance" in primitives(model(PYTORCH, axes, along, outputs="y n r"))
