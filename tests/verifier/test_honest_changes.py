"""Changes that keep a model's meaning, which must raise no alarm."""

import numpy as np
import pytest

from poolsmith import convert, verify
from poolsmith.verifier import describe
from tests.verifier.models import anonymous, attention, chain, cnn, normal, quantized

THIRD = {"three": np.float32(3), "third": np.float32(1 / 3), "zero": np.float32(0)}


def rescaled(gain):
    nodes = "h = MatMul(x, w1) r = Relu(h) y = MatMul(r, w2)"
    return chain(nodes, w1=normal(6, 6) * np.float32(gain), w2=normal(6, 6) / np.float32(gain))


def shifted(shift):
    return chain("t = Add(x, shift) y = Softmax(t)", shift=np.float32(shift))


def near_tie(spelling):
    """Two of the three rows are equal but for rounding."""
    nodes = f"p = Div(x, three) q = {spelling} r = Neg(x) rows = Concat<axis = 0>(p, q, r)"
    return chain(nodes, "y = ArgMax(rows)", x="float[1, 500]", y="int64[]", **THIRD)


def rounded_pool(mean):
    """A quarter of the means of four codes lie halfway between two codes."""
    pool = f"real = DequantizeLinear(q, step, zero) {mean} pooled = QuantizeLinear(m, step, zero)"
    return quantized(pool)


def rounded_row(mean):
    """Halfway codes again, quantised on either side of a Flatten."""
    nodes = f"q = QuantizeLinear(x, step) real = DequantizeLinear(q, step) {mean}"
    last = "features = DequantizeLinear(row, fine) y = MatMul(features, w)"
    scales = {"step": np.float32(0.013), "fine": np.float32(0.0065), "share": np.float32(1 / 24)}
    return chain(
        nodes, last, x="float[1, 500, 4, 6]", hw=np.array([2, 3]), w=normal(500, 6), **scales
    )


def deep(dtype):
    """In float16, its outputs gather several times the error that one layer may have."""
    layers = (f"m{i} = MatMul(t{i}, w{i}) t{i + 1} = Sin(m{i})" for i in range(12))
    weights = {f"w{i}": normal(32, 32, seed=i).astype(dtype) for i in range(12)}
    first = f"t0 = Cast<to = {10 if dtype is np.float16 else 1}>(x)"
    return chain(first, *layers, "y = Cast<to = 1>(t12)", x="float[8, 32]", **weights)


PAIRS = {
    "deep in float16": (deep(np.float32), deep(np.float16)),
    "the same model": (cnn(), cnn()),
    "renamed": (cnn(), anonymous(cnn())),
    "converted": (cnn(), convert(cnn())),
    "converted back": (convert(cnn()), cnn()),
    "converted and renamed": (attention(), anonymous(convert(attention()))),
    "a scale moved to the next layer": (rescaled(1), rescaled(7)),
    "a shift before Softmax": (shifted(0), shifted(5)),
    "another fill for the mask": (attention(), attention(fill=-3e38)),
    "ArgMax near a tie": (near_tie("Div(x, three)"), near_tie("Mul(x, third)")),
    "float16 inside": (
        chain("m = MatMul(x, w) y = Tanh(m)", w=normal(6, 6)),
        chain(
            "h = Cast<to = 10>(x) m = MatMul(h, w) t = Tanh(m) y = Cast<to = 1>(t)",
            w=normal(6, 6).astype(np.float16),
        ),
    ),
    "a sum that cancels": (
        chain("m = ReduceMean(x) d = Sub(x, m) y = ReduceSum(d)", x="float[300, 300]"),
        chain(
            "m = ReduceMean(x) d = Sub(x, m) t = Transpose(d) y = ReduceSum(t)", x="float[300, 300]"
        ),
    ),
    "halfway codes": (
        rounded_pool("m = AveragePool<kernel_shape = [2, 2]>(real)"),
        quantized(
            "pooled = com.microsoft.QLinearAveragePool<kernel_shape = [2, 2]>"
            "(q, step, zero, step, zero)"
        ),
    ),
    "halfway codes in another shape": (
        rounded_row("m = ReduceMean(real, hw) f = Flatten(m) row = QuantizeLinear(f, fine)"),
        rounded_row(
            "s = ReduceSum(real, hw) a = Mul(s, share) c = QuantizeLinear(a, fine) row = Flatten(c)"
        ),
    ),
    "quantised and converted": (
        rounded_pool("m = AveragePool<kernel_shape = [2, 2]>(real)"),
        convert(rounded_pool("m = AveragePool<kernel_shape = [2, 2]>(real)")),
    ),
    "names that mean other tensors": (
        chain("p = Abs(x) q = Neg(x) y = Sub(p, q)"),
        chain("q = Abs(x) p = Neg(x) y = Sub(q, p)"),
    ),
    "another layout inside": (
        chain("t = Identity(x) r = Relu(t) y = Identity(r)"),
        chain("t = Transpose(x) r = Relu(t) y = Transpose(r)"),
    ),
}


@pytest.mark.parametrize("change", PAIRS)
def test_no_false_alarm(change):
    result = verify(*PAIRS[change])
    assert (result.exit_code, result.holds) == (0, True), describe(result)


def test_the_tie_really_flips_and_the_result_says_so():
    result = verify(*PAIRS["ArgMax near a tie"])
    assert result.max_error == 1
    assert "rounding" in result.notes[0]


def test_float16_really_adds_up():
    assert verify(*PAIRS["deep in float16"]).outputs[0].excess > 1


def test_a_tolerance_of_the_users_replaces_ours():
    assert not verify(*PAIRS["float16 inside"], rtol=1e-6)
    assert not verify(*PAIRS["ArgMax near a tie"], atol=0)
    assert verify(cnn(), cnn(weight_gain=1.002), atol=0.1)


def test_the_models_are_left_as_they_are():
    a, b = cnn(), convert(cnn(kernel=5))
    before = a.SerializeToString(), b.SerializeToString()
    verify(a, b)
    assert (a.SerializeToString(), b.SerializeToString()) == before


def test_tensors_that_only_share_a_name_are_not_reported():
    result = verify(*PAIRS["another layout inside"])
    assert result.notes == ()
    assert all(step.excess == 0 for step in result.steps)
