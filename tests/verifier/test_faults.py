"""Planted faults, which `verify` must find with no options."""

import numpy as np
import pytest

from poolsmith import convert, verify
from poolsmith.verifier import Verdict
from tests.verifier.models import anonymous, attention, build, centering, chain, cnn, quantized

QLINEAR_POOL = """pooled = com.microsoft.QLinearAveragePool<kernel_shape = [3, 3]>(
    q, step, zero, pool_step, pool_zero)"""

FAULTS = {
    "count_include_pad": (cnn(), cnn(count_include_pad=1), "smooth", "count_include_pad: 0 in A"),
    "washed out": (cnn(tail=1e-4), cnn(tail=1e-4, count_include_pad=1), "smooth", "1 in B"),
    "kernel size": (cnn(), cnn(kernel=5), "peak", "kernel_shape: [3, 3] in A, [5, 5] in B"),
    "zero padding": (cnn(), cnn(zero_padding=True), "peak", "before it in B: Pad"),
    "dropped mask": (attention(), attention(masked=False), "shares", "Add 'biased_node'"),
    "batch 1 only": (centering([1]), centering([0, 1]), "mean", "[1] in A, [0, 1] in B"),
    "swapped axis": (centering([1]), centering([2]), "mean", "[1] in A, [2] in B"),
    "weights": (cnn(), cnn(weight_gain=1.002), "c2", "weights 'w2' differ"),
    "zero point": (
        quantized(QLINEAR_POOL),
        quantized(QLINEAR_POOL, zero_point=129),
        "pooled",
        "128 in A, 129 in B",
    ),
    "scale": (quantized(QLINEAR_POOL), quantized(QLINEAR_POOL, scale=0.0503), "pooled", "0.0503"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_names_the_node_and_the_change(fault):
    a, b, tensor, change = FAULTS[fault]
    result = verify(a, b)
    assert (result.exit_code, result.holds, bool(result)) == (1, False, False)
    assert result.mismatch.tensor == tensor
    assert result.mismatch.node_a.name == result.mismatch.node_b.name == f"{tensor}_node"
    assert any(change in line for line in result.mismatch.changes), result.mismatch.changes


@pytest.mark.parametrize("fault", FAULTS)
def test_needs_no_names(fault):
    a, b, tensor, _ = FAULTS[fault]
    mismatch = verify(a, anonymous(b)).mismatch
    assert mismatch.tensor == tensor
    assert mismatch.node_b.op == mismatch.node_a.op
    assert mismatch.node_b.output in str(mismatch.node_b)


@pytest.mark.parametrize("fault", ["count_include_pad", "washed out", "kernel size", "weights"])
def test_finds_the_fault_among_native_nodes(fault):
    a, b, tensor, _ = FAULTS[fault]
    assert verify(a, convert(b)).mismatch.tensor == tensor


def test_says_when_the_outputs_hide_the_fault():
    result = verify(*FAULTS["washed out"][:2])
    assert result.outputs[0].excess < 1
    assert "hide" in result.mismatch.blame
    assert result.mismatch.location == "on the border, 1 cell deep"


def test_a_reduction_over_the_batch_is_right_at_batch_1():
    assert verify(*FAULTS["batch 1 only"][:2], shapes={"x": (1, 6, 6)}).equal


def test_a_batch_size_that_is_baked_in():
    def flattened(shape):
        return chain("flat = Reshape(x, shape) y = Relu(flat)", x="float[n, 2, 3]", shape=shape)

    mismatch = verify(flattened([-1, 6]), flattened([1, 6])).mismatch
    assert mismatch.node_b.name == "flat_node"
    assert "B fails" in mismatch.problem


def test_a_fault_behind_several_tensors_in_another_layout():
    a = chain("t = Relu(x) u = Sigmoid(t) y = Neg(u)", x="float[4, 6]")
    nodes = "i = Transpose(x) t = Relu(i) u = Sigmoid(t) w = Abs(u) y = Transpose(w)"
    assert verify(a, chain(nodes, x="float[4, 6]")).verdict is Verdict.DIFFERENT


def test_a_rule_for_ties_shows_only_with_ties():
    a, b = (chain(f"y = ArgMax<select_last_index = {last}>(x)", y="int64[]") for last in (0, 1))
    assert verify(a, b).mismatch.sample.startswith("with ties")


def test_nan_must_sit_in_the_same_places():
    mismatch = verify(chain("y = Sqrt(x)"), chain("r = Relu(x) y = Sqrt(r)")).mismatch
    assert "NaN" in mismatch.problem


def test_a_huge_fill_value_hides_nothing():
    def masked(gain):
        nodes = "keep = Greater(x, one) scaled = Mul(x, gain) y = Where(keep, scaled, fill)"
        return chain(nodes, one=np.float32(1), gain=np.float32(gain), fill=np.float32(-1e9))

    assert verify(masked(1), masked(1.01)).outputs[0].excess > 1


def test_a_change_in_a_subgraph():
    def branching(op):
        return build(f"""g (float[2, 3] x, bool c) => (float[2, 3] y) {{
            soft = Tanh(x)
            y = If(c) <then_branch = t () => (float[2, 3] p) {{ p = Softmax<axis = {op}>(soft) }},
                       else_branch = e () => (float[2, 3] q) {{ q = Neg(soft) }}>
        }}""")

    assert verify(branching(0), branching(-2)).equal
    (change,) = verify(branching(0), branching(1)).mismatch.changes
    assert change == "then_branch, Softmax -> 'p', axis: 0 in A, 1 in B"


def test_a_change_in_a_sequence_output():
    a, b = (chain(f"t = {op}(x) y = SplitToSequence(t)", y="seq(float[])") for op in ("Abs", "Neg"))
    assert verify(a, a).equal
    assert verify(a, b).verdict is Verdict.DIFFERENT


@pytest.mark.parametrize(
    ("b", "problem"),
    [
        ("g (float[2] x) => (float[2] z) { z = Abs(x) }", "only in A: 'y'; only in B: 'z'"),
        ("g (float[2] w) => (float[2] y) { y = Abs(w) }", "only B needs the input 'w'"),
        ("g (double[2] x) => (double[2] y) { y = Abs(x) }", "input 'x' is"),
        ("g (float[2] x) => (double[2] y) { t = Abs(x) y = Cast<to = 11>(t) }", "float64 [2]"),
        ("g (float[2] x) => (float[2, 1] y) { t = Abs(x) y = Flatten(t) }", "float32 [2,1]"),
    ],
)
def test_names_types_and_shapes_must_match(b, problem):
    result = verify(build("g (float[2] x) => (float[2] y) { y = Abs(x) }"), build(b))
    assert problem in result.mismatch.problem


def test_a_mask_that_is_gone_with_its_input():
    b = attention(masked=False)
    del b.graph.node[3:7], b.graph.input[1]
    assert verify(attention(), b).mismatch.tensor == "shares"
