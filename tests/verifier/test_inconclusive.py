"""Comparisons that prove nothing, and models that draw random numbers."""

import numpy as np
import pytest

from poolsmith import convert, verify
from tests.verifier.models import build, chain

FAR = {"far": np.float32(1000)}
POOL = "p = MaxPool<kernel_shape = [2, 2]>(x)"


@pytest.mark.parametrize(
    ("nodes", "y", "reason"),
    [
        ("t = Sub(x, far) y = Relu(t)", "float[]", "all zero"),
        ("t = Add(x, far) y = Sigmoid(t)", "float[]", "the same for every sample"),
        ("t = Sub(x, far) y = Sqrt(t)", "float[]", "all NaN"),
        ("s = Relu(x) t = Greater(s, far) y = NonZero(t)", "int64[]", "empty"),
    ],
)
def test_says_why_and_what_to_supply(nodes, y, reason):
    model = chain(nodes, y=y, **FAR)
    result = verify(model, model)
    assert result.exit_code == 3
    assert f"output 'y' is {reason}" in result.summary
    assert "--inputs" in result.summary
    assert verify(model, model, ranges={"x": (-1010, 1010)}).equal


@pytest.mark.parametrize(
    "model", [chain("y = Shape(x)", y="int64[]"), chain("y = Abs(x)", x="float[0, 3]")]
)
def test_an_output_that_the_graph_makes_constant_or_empty_is_fine(model):
    assert verify(model, model).equal


def test_one_blank_output_among_others_gets_a_note():
    text = "g (float[4] x) => (float[4] y, float[4] z) { y = Abs(x) t = Sub(x, far) z = Relu(t) }"
    result = verify(build(text, **FAR), build(text, **FAR))
    assert result.equal
    assert result.notes == ("Some outputs prove nothing: output 'z' is all zero.",)


def test_holds_only_if_the_changed_nodes_saw_real_data():
    dead_after = chain(POOL, "t = Sub(p, far) y = Relu(t)", **FAR)
    result = verify(dead_after, convert(dead_after))
    assert (result.exit_code, result.holds) == (3, True)

    nan_before = chain("t = Sub(x, far) s = Sqrt(t) y = GlobalAveragePool(s)", **FAR)
    result = verify(nan_before, convert(nan_before))
    assert (result.exit_code, result.holds) == (3, False)


def noisy(pool=POOL, seed=""):
    return chain(pool, f"noise = RandomNormalLike{seed}(p) y = Add(p, noise)")


def test_random_nodes_get_equal_seeds():
    result = verify(noisy(), convert(noisy()))
    assert result.equal
    assert "draws random numbers in RandomNormalLike 'noise_node'" in result.notes[0]


def test_random_numbers_that_decide_a_size_and_a_changed_spread():
    def voice(scale, third="Div(x, three)"):
        nodes = f"""t = {third} noise = RandomNormalLike<scale = {scale}>(t) s = Add(t, noise)
            kept = Greater(s, three) y = Compress(s, kept)"""
        return chain(nodes, x="float[n]", three=np.float32(0.3), inverse=np.float32(1 / 0.3))

    assert verify(voice(1.0), voice(1.0, "Mul(x, inverse)")).equal
    assert verify(voice(1.0), voice(1.1)).mismatch.tensor == "noise"


def test_different_random_numbers_are_no_mismatch():
    result = verify(noisy(seed="<seed = 5.0>"), noisy(seed="<seed = 6.0>"))
    assert (result.exit_code, result.holds, result.mismatch) == (3, False, None)
    assert "random numbers" in result.summary


def test_random_numbers_excuse_no_fault():
    assert verify(noisy(), noisy(POOL.replace("Max", "Average"))).mismatch.tensor == "p"
