"""Fused regions: right ones pass, however the model amplifies rounding, and wrong ones do not."""

import numpy as np
import pytest

from poolsmith import convert, verify
from poolsmith.verifier import Culprit, describe
from poolsmith.verifier.judges import kernel
from tests.verifier.models import build, chain, normal


def quantized_layers(gate="Sigmoid"):
    """A gate and a softmax under a mask of -inf, between dynamically quantised products."""
    layers = (
        f"""q{i}, s{i}, z{i} = DynamicQuantizeLinear(t{i}) p{i} = MatMulInteger(q{i}, w, z{i})
        f{i} = Cast<to = 1>(p{i}) k{i} = Mul(s{i}, step) h{i} = Mul(f{i}, k{i})
        g{i} = {gate}(h{i}) u{i} = Mul(h{i}, g{i}) m{i} = Add(u{i}, mask)
        t{i + 1} = Softmax(m{i})"""
        for i in range(4)
    )
    codes = np.round(normal(64, 64, scale=30)).astype(np.int8)
    mask = np.where(np.arange(64) < 60, 0, -np.inf).astype(np.float32)
    text = f"g (float[512, 64] t0) => (float[512, 64] t4) {{ {' '.join(layers)} }}"
    return build(text, w=codes, step=np.float32(0.1), mask=mask)


def regions(model):
    return [node for node in model.graph.node if node.op_type.startswith("Region")]


def test_a_quantised_model_passes_although_its_outputs_move():
    result = verify(quantized_layers(), convert(quantized_layers()))
    assert result.equal, describe(result)
    assert [bool(site.kernel) for site in result.sites] == [True] * 4


def test_a_region_of_other_nodes():
    assert verify(quantized_layers(), convert(quantized_layers("Tanh"))).mismatch.tensor == "t1"


def test_a_program_that_is_not_its_body():
    b, other = convert(quantized_layers()), convert(quantized_layers("Tanh"))
    regions(b)[2].attribute[0].CopyFrom(regions(other)[2].attribute[0])
    result = verify(quantized_layers(), b)
    assert result.mismatch.tensor == "t3"
    assert "the program and the function body" in result.mismatch.blame


@pytest.mark.parametrize("wrong", [0, 1])
def test_each_output_of_a_kernel_is_checked(monkeypatch, wrong):
    model = build("""g (float[8, 40] x) => (float[] y, int64[] best) {
        t = Tanh(x) u = Mul(t, x) y = Softmax(u) best = ArgMax<axis = -1>(y) }""")
    b, run_kernel = convert(model), kernel._run_kernel
    assert [len(node.output) for node in regions(b)] == [2]
    assert verify(model, b).equal

    def faulty(*arguments):
        return [y + (index == wrong) for index, y in enumerate(run_kernel(*arguments))]

    monkeypatch.setattr(kernel, "_run_kernel", faulty)
    assert verify(model, b).sites[0].culprit is Culprit.KERNEL


def test_a_norm_of_a_constant_plane():
    nodes = "n = InstanceNormalization(x, gain, bias) y = Relu(n)"
    weights = {"gain": normal(32) + 1, "bias": normal(32, seed=1, scale=0.03)}
    model = chain(nodes, x="float[1, 32, 100, 100]", **weights)
    planes = np.broadcast_to(normal(1, 32, 1, 1, seed=2), (1, 32, 100, 100))
    result = verify(model, convert(model), inputs=planes)
    assert (result.equal, len(result.sites)) == (True, 1), describe(result)


def test_a_region_that_gives_only_zeros_holds():
    model = chain("s = Tanh(x) t = Sub(s, far) y = Relu(t)", far=np.float32(1000))
    result = verify(model, b := convert(model))
    assert (len(regions(b)), result.exit_code, result.holds) == (1, 3, True)
