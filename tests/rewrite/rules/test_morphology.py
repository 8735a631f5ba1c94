"""Peak finding, dilation, erosion, and the Where nodes between them."""

import numpy as np
import pytest

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal

X = "float[N, 2, H, W] x"
POOL = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"
PEAKS = f"p = {POOL}(x) m = Equal(x, p)"


@pytest.mark.parametrize(
    "test", ["Equal(x, p)", "Equal(p, x)", "GreaterOrEqual(x, p)", "LessOrEqual(p, x)"]
)
def test_peaks(test):
    assert converted(build(X, f"p = {POOL}(x) y = {test}")) == "@PeakMask"


def test_what_is_no_peak_mask():
    assert converted(build(X, f"p = {POOL}(x) y = LessOrEqual(x, p)")) == "@MaxPool LessOrEqual"
    assert refusal(build(X, PEAKS, outputs="m p"), "peak_mask") is Reason.SHARED
    whole = build("float[1, 2, 3, 3] x", "p = MaxPool<kernel_shape = [3, 3]>(x) y = Equal(x, p)")
    assert refusal(whole, "peak_mask") is Reason.CHANGES_SHAPE
    skipping = "p = MaxPool<kernel_shape = [2], dilations = [2], pads = [1, 1]>(x)"
    model = build("float[1, 2, 9] x", f"{skipping} y = GreaterOrEqual(x, p)")
    assert refusal(model, "peak_mask") is Reason.OFF_CENTRE


def grown(test):
    body = f"f = Cast<to = 1>(m) p = MaxPool<kernel_shape = [1, 2]>(f) y = {test}"
    return build("bool[N, 2, H, W] m", body, zero=0.0, half=0.5, one=1.0)


@pytest.mark.parametrize(
    "test",
    [
        "Greater(p, zero)",
        "Less(half, p)",
        "Equal(one, p)",
        "GreaterOrEqual(p, one)",
        "Cast<to = 9>(p)",
    ],
)
def test_dilation(test):
    assert converted(grown(test)) == "@DilateMask"


@pytest.mark.parametrize("test", ["Greater(p, one)", "Less(p, half)", "GreaterOrEqual(p, zero)"])
def test_what_is_no_dilation(test):
    assert refusal(grown(test), "dilate_mask") is Reason.NOT_A_THRESHOLD


@pytest.mark.parametrize("negate", ["Neg({})", "Mul({}, minus)", "Mul(minus, {})"])
def test_erosion(negate):
    body = f"n = {negate.format('x')} p = {POOL}(n) y = {negate.format('p')}"
    assert converted(build(X, body, minus=-1.0)) == "@MinPool"
    assert converted(build(X, body, outputs="y n", minus=-1.0)).endswith(" @MinPool")


def test_another_factor_is_no_erosion():
    assert not offered(build(X, f"n = Mul(x, c) p = {POOL}(n) y = Neg(p)", c=-2.0), "min_pool")


@pytest.mark.parametrize(
    "fill",
    [
        "s = Shape(x) z = Expand(seven, s)",
        "s = Shape(p) z = ConstantOfShape<value = float[1] {7}>(s)",
        "z = Identity(seven)",
    ],
)
def test_a_filled_branch_is_read_as_one_number(fill):
    model = build(X, f"{PEAKS} n = Not(m) {fill} y = Where(n, z, x)", seven=7.0)
    result = converted(model)
    assert result.endswith("@Where")
    assert "Shape" not in result


def test_a_uniform_constant_is_read_as_one_number():
    model = build(
        "float[1, 2, 5, 5] x", f"{PEAKS} y = Where(m, x, z)", z=np.full((1, 2, 5, 5), 3.0)
    )
    assert converted(model) == "@PeakMask @Where"


def test_other_wheres_are_left():
    model = build(X, f"{PEAKS} y = Where(m, x, z)", z=np.ones((2, 1, 1)))
    assert refusal(model, "where") is Reason.BROADCAST
    assert refusal(build(X, f"{PEAKS} y = Where(m, z, z)", z=1), "where") is Reason.TYPE
    assert converted(build(X, "m = Greater(x, z) y = Where(m, x, z)", z=0.0)) == "Greater Where"
