"""Faults that ordinary samples miss, and what may not excuse them."""

import numpy as np
import pytest

from poolsmith import verify
from poolsmith.verifier import describe
from tests.verifier.models import anonymous, attention, build, chain, normal

ONE = np.float32(1)
SOFTPLUS = chain("y = Softplus(x)")
NAIVE_SOFTPLUS = chain("e = Exp(x) s = Add(e, one) y = Log(s)", one=ONE)


def test_an_edge_counts_only_where_a_is_finite():
    assert verify(SOFTPLUS, NAIVE_SOFTPLUS).mismatch.sample.startswith("large values")
    assert verify(NAIVE_SOFTPLUS, SOFTPLUS).equal


@pytest.mark.parametrize("options", [{"ranges": {"x": (-5, 5)}}, {"inputs": normal(2, 4, 6, 6)}])
def test_no_edge_for_an_input_that_the_user_gave_or_ranged(options):
    result = verify(SOFTPLUS, NAIVE_SOFTPLUS, **options)
    assert (result.equal, result.edges) == (True, ())


def test_a_saturated_sigmoid_is_no_fault():
    assert verify(
        chain("m = Neg(x) e = Exp(m) s = Add(e, one) y = Reciprocal(s)", one=ONE),
        chain("y = Sigmoid(x)"),
    ).equal


def test_another_epsilon():
    a, b = (
        chain(
            f"y = LayerNormalization<epsilon = {epsilon}>(x, gain)",
            x="float[4, 64]",
            gain=normal(64),
        )
        for epsilon in (1e-5, 1e-6)
    )
    mismatch = verify(a, b).mismatch
    assert mismatch.sample.startswith("small values")
    assert mismatch.changes == ("epsilon: 1e-05 in A, 1e-06 in B",)


def test_an_edge_on_which_a_has_lost_its_digits():
    def variance(last):
        nodes = "m = ReduceMean(x, axes) mm = Mul(m, m) d = Sub(x, m) q = Mul(x, x) dd = Mul(d, d)"
        return chain(nodes, last, axes=[-1])

    one_pass = variance("s = ReduceMean(q, axes) y = Sub(s, mm)")
    two_passes = variance("y = ReduceMean(dd, axes)")
    assert verify(one_pass, two_passes).equal
    assert verify(two_passes, one_pass).mismatch.sample.startswith("a large mean")


def test_infinity_on_an_edge_fails_the_users_own_tolerance():
    assert not verify(SOFTPLUS, NAIVE_SOFTPLUS, atol=1e-3)


@pytest.mark.parametrize("precision", [None, "float16"])
def test_an_edge_only_warns_where_b_is_narrower(precision):
    nodes = "h = Cast<to = 10>(x) e = Exp(h) s = Add(e, one) l = Log(s) y = Cast<to = 1>(l)"
    result = verify(SOFTPLUS, chain(nodes, one=np.float16(1)), precision=precision)
    assert result.equal, describe(result)
    assert any(note.startswith("Warning, on a large mean") for note in result.notes)


def test_two_finite_fills_of_an_empty_row_only_warn():
    assert "Warning, on a fully masked row" in describe(verify(attention(), attention(fill=-3e38)))


def test_a_sequence_of_length_zero():
    def mean(divisor):
        text = f"""g (float[n, 4] x, int64[n] lengths) => (float[n] y) {{
            total = ReduceSum<keepdims = 0>(x, last) count = Cast<to = 1>(lengths)
            safe = {divisor} y = Div(total, safe) }}"""
        return build(text, last=[-1], one=ONE)

    assert "masked" in verify(mean("Max(count, one)"), mean("Identity(count)")).mismatch.sample


@pytest.mark.parametrize("between", ["", "Transpose"])
@pytest.mark.parametrize("swap", [False, True])
def test_float16_and_straight_back_behind_a_sigmoid(between, swap):
    move = between or "Identity"
    a = chain(f"t = {move}(x) y = Sigmoid(t)")
    b = chain(f"h = Cast<to = 10>(x) m = {move}(h) t = Cast<to = 1>(m) y = Sigmoid(t)")
    result = verify(*((b, a) if swap else (a, b)))
    assert f"{'A' if swap else 'B'} rounds to float16" in result.mismatch.blame
    assert verify(b, anonymous(b)).equal


def test_float16_in_one_output_loosens_no_other():
    def model(gain):
        text = """g (float[9] x) => (float16[9] h, float[9] y) {
            c = Cast<to = 10>(x) h = Sin(c) y = Mul(x, gain) }"""
        return build(text, gain=np.float32(gain))

    assert verify(model(1), model(1.0005)).mismatch.tensor == "y"


TABLE = normal(3000, 4)


def lookup(table, nodes="y = Gather(table, x)", **more):
    return chain(nodes, x="int64[1, 4]", table=table, **more)


def test_one_changed_row_needs_no_names():
    table = TABLE.copy()
    table[2999, 1] += 0.01
    result = verify(lookup(TABLE), anonymous(lookup(table)))
    assert result.mismatch.sample.startswith("aimed at row 2999 of 'table'")
    assert "in row 2999" in result.mismatch.changes[0]


def test_a_wrong_entry_in_a_map_of_rows():
    order = np.random.default_rng(0).permutation(len(TABLE))
    places, nodes = np.argsort(order), "rows = Gather(places, x) y = Gather(table, rows)"
    assert verify(lookup(TABLE), lookup(TABLE[order], nodes, places=places)).equal
    places[1234] = places[0]
    assert (
        "row 1234"
        in verify(lookup(TABLE), lookup(TABLE[order], nodes, places=places)).mismatch.sample
    )


def test_a_late_row_of_a_table_of_positions():
    def model(table):
        nodes = "n = Shape<start = 1, end = 2>(x) p = Slice(table, zero, n) y = Add(x, p)"
        return chain(nodes, x="float[b, t, 4]", table=table, zero=[0])

    table = TABLE.copy()
    table[400] = 0
    assert verify(model(TABLE), model(table)).mismatch.sample.endswith("x [1,401,4]")


def test_weights_that_the_users_samples_do_not_reach_are_named():
    result = verify(lookup(TABLE), lookup(TABLE[[1, 0, *range(2, 3000)]]), ranges={"x": (5, 99)})
    assert (result.exit_code, result.holds) == (3, False)
    assert "row 0 of 'table', which takes a sample in which 'x' is 0" in result.summary
    assert "'table' differ" in result.notes[0]
    assert "rows 0, 1" in result.notes[0]


def test_a_small_error_that_the_model_amplifies():
    def model(gain):
        nodes = "t = Mul(x, gain) y = Sub(t, far)"
        return chain(nodes, gain=np.float32(gain), far=np.float32(3000))

    inputs = normal(2, 4, 6, 6) + 3000
    assert "add up" in verify(model(1), model(1.00005), inputs=inputs).mismatch.blame


@pytest.mark.parametrize("swap", [False, True])
def test_halves_that_round_another_way(swap):
    models = [chain("y = Round(x)"), chain("t = Add(x, half) y = Floor(t)", half=ONE / 2)]
    assert verify(*(models[::-1] if swap else models)).mismatch.sample.startswith("with ties")
