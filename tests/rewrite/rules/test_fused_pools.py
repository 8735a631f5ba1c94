"""Powers, differences, LRN and SSIM around an AveragePool."""

import numpy as np
import pytest

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal

X = "float[N, 6, 5, 7] x"
POOL = "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"
SIGNED = "s = Sign(m) a = Abs(m) r = Relu(a) k = Mul(s, r) g = Mul(k, nine)"
NUMBERS = {"two": 2.0, "three": 3.0, "nine": 9.0, "half": 0.5, "third": 1 / 3, "axes": [2, 3]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"q = Mul(b, b) m = {POOL}(q) y = Sqrt(m)", "@RootMeanSquarePool"),
        (f"q = Pow(b, two) m = {POOL}(q) {SIGNED} y = Pow(g, half)", "@RootMeanSquarePool Mul"),
        (f"q = Pow(b, three) m = {POOL}(q) {SIGNED} y = Pow(g, third)", "@PowerMeanPool"),
        (f"q = Pow(b, three) m = {POOL}(q) y = Pow(two, m)", "Pow @AveragePool Pow"),
    ],
)
def test_power_means(body, expected):
    assert converted(build(X, f"b = Abs(x) {body}", **NUMBERS)) == f"Abs {expected}"


def test_an_exponent_may_be_an_input_but_not_one_for_each_channel():
    body = f"b = Abs(x) q = Pow(b, p) m = {POOL}(q) i = Reciprocal(p) y = Pow(m, i)"
    feeds = {"x": np.arange(210, dtype="f").reshape(1, 6, 5, 7), "p": np.full(1, 2.5, "f")}
    assert converted(build(f"{X}, float[1] p", body), feeds) == "Abs Reciprocal @PowerMeanPool"
    assert refusal(build(X, body, p=np.ones((6, 1, 1))), "power_mean") is Reason.EXPONENT


def test_pool_minus_input():
    assert converted(build(X, f"p = {POOL}(x) y = Sub(p, x)")) == "@AveragePoolMinusInput"
    assert converted(build(X, f"p = {POOL}(x) y = Sub(x, p)")) == "@AveragePool Sub"
    model = build(X, "p = AveragePool<kernel_shape = [5, 7]>(x) y = Sub(p, x)")
    assert refusal(model, "pool_minus_input") is Reason.CHANGES_SHAPE


def test_the_lrn_operator():
    model = build(X, "y = LRN<size = 3, alpha = 0.5, bias = 2.0>(x)", opset=9)
    assert converted(model) == "@LRN"
    assert "Conv" in offered(model, "lrn_by_roots")[0]
    assert not offered(build(X, "y = LRN<size = 3, beta = 0.6>(x)"), "lrn_by_roots")


def spelled_lrn(*, view=(0, 1, 6, 5, -1), window=(5, 1, 1), pads=(2, 2), back="Squeeze(p, first)"):
    body = f"""q = Mul(x, x) v = Reshape(q, view) w = Pad(v, pads)
        p = AveragePool<kernel_shape = {list(window)}>(w) m = {back}
        a = Mul(alpha, m) b = Add(a, bias) d = Pow(b, beta) y = Div(x, d)"""
    amounts = [0, 0, pads[0], 0, 0, 0, 0, pads[1], 0, 0]
    constants = {"alpha": 0.5, "bias": 2.0, "beta": 0.75, "first": [1], "same": [0, 6, 5, 7]}
    return build(X, body, view=list(view), pads=amounts, flipped=[0, 6, 7, 5], **constants)


def test_pytorchs_lrn():
    assert converted(spelled_lrn()) == "@SpelledLRN"
    assert converted(spelled_lrn(window=(4, 1, 1), pads=(1, 2))) == "@SpelledLRN"


def test_pytorchs_lrn_from_the_older_exporter():
    choice = """If(single) <
        then_branch = yes () => (float[] r) { r = Squeeze(p, first) },
        else_branch = no () => (float[] r) { r = Identity(p) }>"""
    back = (
        f"Shape(p) n = Gather(m, first) single = Equal(n, first) c = {choice} m2 = Reshape(c, same)"
    )
    model = spelled_lrn(back=back)
    next(node for node in model.graph.node if "alpha" in node.input).input[1] = "m2"
    assert converted(model) == "@SpelledLRN"


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (spelled_lrn(window=(4, 1, 1), pads=(2, 1)), Reason.LRN_WINDOW),
        (spelled_lrn(view=(0, 1, 5, 6, -1), back="Reshape(p, same)"), Reason.LRN_WINDOW),
        (spelled_lrn(back="Reshape(p, flipped)"), Reason.BROADCAST),
    ],
)
def test_what_is_no_lrn(model, reason):
    assert refusal(model, "spelled_lrn") is reason


MEANS = f"""mx = {POOL}(x) my = {POOL}(u) xx = Mul(x, x) uu = Pow(u, two) xu = Mul(u, x)
    mxx = {POOL}(xx) muu = {POOL}(uu) mxu = {POOL}(xu)
    a = Mul(mx, mx) b = Pow(my, two) c = Mul(mx, my)
    vx = Sub(mxx, a) vu = Sub(muu, b) cov = Sub(mxu, c)
    n0 = Mul(two, c) n1 = Add(n0, c1) n2 = Mul(cov, two) n3 = Add(c2, n2)
    d0 = Add(a, b) d1 = Add(d0, c1) d2 = Add(vx, vu) d3 = Add(d2, c2)"""
ONE_QUOTIENT = f"{MEANS} n = Mul(n1, n3) d = Mul(d1, d3) y = Div(n, d)"


def ssim(body, other="N, 6, 5, 7"):
    return build(f"{X}, float[{other}] u", body, two=2.0, c1=0.01, c2=0.09)


@pytest.mark.parametrize(
    "body", [ONE_QUOTIENT, f"{MEANS} l = Div(n1, d1) s = Div(n3, d3) y = Mul(s, l)"]
)
def test_structural_similarity(body):
    assert converted(ssim(body)) == "Shape Expand Shape Expand @StructuralSimilarity"
    fixed = build("float[2, 6, 5, 7] x, float[2, 6, 5, 7] u", body, two=2.0, c1=0.01, c2=0.09)
    assert converted(fixed) == "@StructuralSimilarity"


@pytest.mark.parametrize(
    "change",
    [
        ("Add(d0, c1)", "Add(d0, c2)"),
        ("Sub(mxx, a)", "Sub(mxx, b)"),
        (">(uu)", ", count_include_pad = 1>(uu)"),
    ],
)
def test_what_is_no_structural_similarity(change):
    assert not offered(ssim(ONE_QUOTIENT.replace(*change)), "structural_similarity")


def test_images_that_only_broadcast():
    assert refusal(ssim(ONE_QUOTIENT, "N, 1, 5, 7"), "structural_similarity") is Reason.BROADCAST
