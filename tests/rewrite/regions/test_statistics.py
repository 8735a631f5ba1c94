"""Moments, normalisation and masked means, as each exporter spells them."""

import numpy as np
import pytest

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal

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
    ("body", "expected"),
    [
        (VARIANCE, "@Moments"),
        (f"{CENTRED} q = Mul(d, d) v = ReduceMean<keepdims = 0>(q, axes)", "@Moments Squeeze"),
        (
            """m = ReduceMean<keepdims = 0>(x, axes) k = Unsqueeze(m, axes) d = Sub(x, k)
            q = Mul(d, d) v = ReduceMean(q, axes)""",
            "@Moments Squeeze",
        ),
        (
            """q = Mul(x, x) s = ReduceMean(q, axes) m = ReduceMean(x, axes)
            mm = Pow(m, two) v = Sub(s, mm)""",
            "@Moments",
        ),
    ],
)
def test_moments(body, expected):
    assert converted(model(body, outputs="m v")) == expected


def test_moments_take_every_mean_of_the_same_values():
    body = f"first = ReduceMean<keepdims = 0>(x, axes) early = Neg(first) {VARIANCE}"
    assert converted(model(body, outputs="early v d")) == "@Moments Squeeze Neg Sub"


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean(x, last) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, axes)",
        "m = ReduceMean<keepdims = 0>(x, axes) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, axes)",
        "r = Relu(x) m = ReduceMean(r, axes) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, axes)",
    ],
)
def test_what_is_no_variance(body):
    assert not offered(model(body, inputs="float[4, 4] x", outputs="v", last=[0]), "moments")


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
    assert converted(model(body, power=-0.5)) == "@AffineNormalize"


def test_a_scale_along_other_axes_stays_outside():
    assert converted(model(PYTORCH, axes=(2, 3))) == "@Normalize Mul Add"


def test_a_value_that_others_read_ends_the_pattern():
    assert converted(model(PYTORCH, outputs="y n")) == "@Normalize Mul Add"
    assert refusal(model(PYTORCH, outputs="y r"), "normalize") is Reason.SHARED
    assert converted(model(PYTORCH, outputs="y r")).startswith("@Moments")


def test_axes_must_be_adjacent():
    assert refusal(model(PYTORCH, axes=(1, 3)), "normalize") is Reason.SCATTERED_AXES


def test_transposes_are_absorbed_into_the_axes():
    inner = PYTORCH.replace("ReduceMean(x, axes)", "ReduceMean<axes = [-1]>(x)")
    inner = inner.replace("ReduceMean(q, axes)", "ReduceMean<axes = [-1]>(q)")
    body = f"x = Transpose<perm = [0, 2, 3, 1]>(u) {inner} z = Transpose<perm = [0, 3, 1, 2]>(y)"
    convnext = model(body, along=(4,), inputs="float[N, 4, 5, 6] u", outputs="z", opset=13)
    assert offered(convnext, "normalize") == [
        "@AffineNormalize",
        "Transpose @AffineNormalize Transpose",
    ]
    assert converted(convnext) == "@AffineNormalize"


@pytest.mark.parametrize(
    "body",
    [PYTORCH, f"q = Pow(x, two) v = ReduceMean(q, axes) {ROOT} n = Div(x, r) y = Mul(n, gamma)"],
)
def test_convert_leaves_what_onnxruntime_fuses(body):
    fused = model(body, axes=(-1,), along=(6,))
    assert refusal(fused) is Reason.FUSED_BY_RUNTIME
    assert "@" not in converted(fused)


def test_what_onnxruntime_fuses_can_still_be_measured():
    assert offered(model(PYTORCH, axes=(-1,), along=(6,)), "normalize") == ["@AffineNormalize"]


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
    assert converted(model(body, inputs=TOKENS, last=[-1])) == "Unsqueeze Cast @MaskedMean"


def test_a_mask_whose_sizes_only_have_the_same_names_may_broadcast():
    body = f"p = Mul(x, w) {TOTAL} {COUNT} y = Div(t, c)"
    shared = model(body, inputs="float[B, S, 6] x, float[B, S, 1] w")
    assert not offered(shared, "masked_mean")


def test_what_is_no_masked_mean():
    body = f"p = Mul(x, w) {TOTAL} {COUNT} y = Div(t, c)"
    weighted = model(body, inputs="float[2, 5, 6] x, float[2, 5, 6] w")
    assert refusal(weighted, "masked_mean") is Reason.MASK_SHAPE
    assert not offered(model(body, inputs="float[2, 5, 6] x, float[2, 1, 1] w"), "masked_mean")
    crosswise = f"""{SPREAD} p = Mul(x, w) t = ReduceSum(p, axes) {COUNT}
        k = Unsqueeze(c, last) y = Div(t, k)"""
    assert not offered(model(crosswise, inputs=TOKENS, last=[-1]), "masked_mean")
    capped = f"{SPREAD} p = Mul(x, w) {TOTAL} {COUNT} k = Clip(c, eps, two) y = Div(t, k)"
    assert not offered(model(capped, inputs=TOKENS, last=[-1]), "masked_mean")
