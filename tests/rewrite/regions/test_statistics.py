"""Moments, normalisation and masked means, as each exporter spells them."""

import numpy as np
import pytest

from poolsmith import convert
from tests.rewrite.checking import build, ops, run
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
    assert "@Region" in fused(square)
    assert b"reduce_variance" not in convert(square).SerializeToString()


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


FLAT = {
    "layer": "y = LayerNormalization<axis = 1, epsilon = 1e-12>(x, full, full)",
    "instance": "y = InstanceNormalization<epsilon = 1e-12>(x, c, c)",
    "group": "y = GroupNormalization<num_groups = 2, epsilon = 1e-12>(x, c, c)",
    "PyTorch": PYTORCH,
    "by a norm": f"{CENTRED} n = ReduceL2(d, axes) e = Add(n, eps) k = Div(d, e) y = Add(k, beta)",
    "TensorFlow": f"""{VARIANCE} {ROOT} i = Div(one, r) g = Mul(i, gamma) a = Mul(x, g)
        b = Mul(m, g) k = Sub(beta, b) y = Add(a, k)""",
    "Keras": f"""{VARIANCE} {ROOT} i = Reciprocal(r) g = Mul(i, gamma) a = Mul(x, g)
        n = Neg(m) b = Mul(n, g) k = Add(b, beta) y = Add(a, k)""",
}


@pytest.mark.parametrize("spelling", FLAT)
@pytest.mark.parametrize("axes", [(1,), (2, 3)])
def test_a_norm_of_flat_rows_gives_the_bias(spelling, axes):
    bias = -np.arange(1, 7, dtype=np.float32).reshape(6, 1, 1)
    full = np.broadcast_to(bias, (6, 7, 55))
    constants = {"eps": 1e-12, "c": bias.ravel(), "full": full}
    source = model(FLAT[spelling], axes, (6, 1, 1), "float[N, 6, 7, 55] x", opset=21, **constants)
    levels = np.array([3.3, 1234.567, -3.4e38, 1e20, 1e-30], np.float32)
    x = np.broadcast_to(levels.reshape(-1, 1, 1, 1), (5, 6, 7, 55))
    (y,) = run(convert(source), {"x": x}, native=True)
    np.testing.assert_array_equal(y, np.broadcast_to(bias, x.shape))


@pytest.mark.parametrize("op", ["Mean", "Sum", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
@pytest.mark.parametrize(
    "row", [[], [3e38] * 40, [3e38, 3e38, -3e38, -3e38, 1e38] * 30, [1e20] * 40, [1e-25] * 40]
)
def test_a_reduction_means_the_same_in_a_region_and_alone(op, row):
    source = model(f"a = Neg(x) b = Neg(a) y = Reduce{op}(b, axes)", inputs="float[2, N] x")
    region, alone = convert(source), convert(source, skip="region")
    assert (ops(region), ops(alone)) == ("@Region", f"Neg Neg @Reduce{op}")
    feeds = {"x": np.array([row, row], np.float32)}
    (one,), (other,) = (run(each, feeds, native=True) for each in (region, alone))
    np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-44)
    if not row:
        np.testing.assert_array_equal(one, run(source, feeds)[0])
