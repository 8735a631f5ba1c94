"""What may never be called rounding, stock's fault, or a sample that passed."""

import numpy as np
import pytest

from poolsmith import convert, verify
from poolsmith.verifier import Culprit, describe
from poolsmith.verifier.checks.checker import Checker
from poolsmith.verifier.judges import kernel
from tests.verifier.models import chain, normal
from tests.verifier.precision import copies

NORMS = {
    "LayerNormalization": "LayerNormalization<epsilon = 1e-12>(x, gain)",
    "InstanceNormalization": "InstanceNormalization<epsilon = 1e-12>(x, ones, zeros)",
    "spelled out": "Div(d, spread)",
}
SPREAD = """mean = ReduceMean(x, last) d = Sub(x, mean) dd = Mul(d, d) v = ReduceMean(dd, last)
    safe = Add(v, tiny) spread = Sqrt(safe)"""
CONSTANTS = {
    "gain": np.ones(64, np.float32),
    "ones": np.ones(3, np.float32),
    "zeros": np.zeros(3, np.float32),
    "last": [-1],
    "tiny": np.float32(1e-12),
}


@pytest.mark.parametrize("error", [0.9, 0.02])
@pytest.mark.parametrize("level", [3.25, 4096.5])
@pytest.mark.parametrize("norm", NORMS)
def test_an_error_on_a_flat_row_where_a_is_exact(norm, level, error):
    def model(nodes):
        return chain(SPREAD, nodes, x="float[1, 3, 64]", wrong=np.float32(error), **CONSTANTS)

    x = normal(1, 3, 64)
    x[0, 1] = level
    flat = "top = ReduceMax(x, last) low = ReduceMin(x, last) flat = Equal(top, low)"
    b = model(f"normed = {NORMS[norm]} {flat} y = Where(flat, wrong, normed)")
    assert verify(model(f"y = {NORMS[norm]}"), b, inputs=x).exit_code == 1


def test_the_last_bit_of_a_flat_rows_mean_is_still_rounding():
    def centred(mean):
        return chain(mean, "y = Sub(x, m)", x="float[1, 6]", share=np.float32(0.16666669))

    a, b = centred("m = ReduceMean(x)"), centred("s = ReduceSum(x) m = Mul(s, share)")
    result = verify(a, b, inputs=np.full((1, 6), 3.25, np.float32))
    assert (result.max_error > 0, result.mismatch) == (True, None)


def guarded(bound):
    """The region reads an infinity, which its nodes turn into a finite number."""
    nodes = "e = Exp(x) c = CumSum(e, axis) m = Min(c, bound) t = Sqrt(m) y = Mul(t, bound2)"
    return chain(nodes, axis=np.array(1), bound=np.float32(bound), bound2=np.float32(0.5))


def test_a_program_that_lets_infinity_through_on_an_edge():
    b, lax = convert(guarded(1e38)), convert(guarded(np.inf))
    assert verify(guarded(1e38), b).equal
    b.graph.node[-1].attribute[0].CopyFrom(lax.graph.node[-1].attribute[0])
    result = verify(guarded(1e38), b)
    assert (result.exit_code, result.holds) == (1, False), describe(result)
    assert "the program and the function body" in result.mismatch.blame


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_kernel_that_spoils_one_finite_value(monkeypatch, special):
    def spoiling(*arguments, run=kernel._run_kernel):
        (y,) = run(*arguments)
        y.flat[0] = special
        return [y]

    monkeypatch.setattr(kernel, "_run_kernel", spoiling)
    result = verify(guarded(1e38), convert(guarded(1e38)))
    assert (result.exit_code, result.sites[-1].culprit) == (1, Culprit.KERNEL)


def faulty_copy():
    copy = copies.converted(copies.cnn(), "qdq")
    copies.change(copy, "w1_scale", lambda scale: scale * 2)
    return copy


def eight_samples():
    ((name, x),) = copies.sample(copies.cnn()).items()
    return [{name: np.roll(x, shift, -1)} for shift in range(8)]


def test_each_sample_that_shows_a_faulty_layer_fails():
    result = verify(copies.cnn(), faulty_copy(), inputs=eight_samples(), precision="int8")
    assert (result.samples_passed, result.samples_judged) == (0, 8)


@pytest.mark.parametrize("is_sound", [False, True])
def test_samples_past_the_budget_are_in_no_pass_rate(monkeypatch, is_sound):
    monkeypatch.setattr(Checker, "budget", 1)
    copy = copies.converted(copies.cnn(), "qdq") if is_sound else faulty_copy()
    result = verify(copies.cnn(), copy, inputs=eight_samples(), precision="int8")
    assert (len(result.samples), result.pass_rate) == (8, is_sound)
    assert 1 <= result.samples_judged <= 2
    assert "more had only their outputs measured" in describe(result)


def test_a_fault_that_the_outputs_hide_fails_each_sample():
    def model(gain):
        nodes = "t = Mul(x, gain) u = Mul(t, small) y = Add(u, x)"
        return chain(nodes, gain=np.float32(gain), small=np.float32(1e-7))

    result = verify(model(1), model(2), inputs=[normal(2, 4, 6, 6, seed=n) for n in range(3)])
    assert (result.exit_code, result.pass_rate) == (1, 0)
