"""Peak finding, dilation, erosion, and the Where nodes between them."""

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
