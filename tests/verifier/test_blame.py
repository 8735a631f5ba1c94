"""The layer or the declaration that a mismatch is put down to."""

import numpy as np
import pytest

from poolsmith import PoolsmithError, verify
from poolsmith.runtime import host
from poolsmith.verifier.precision import causes, trial
from tests.verifier.models import build, chain, normal
from tests.verifier.precision.copies import converted, sample


def branches(loud=0.0, quiet=0.0, last=0.0):
    """The quiet branch counts for a thousandth."""
    nodes = "p = MatMul(x, w1) q = MatMul(x, w2) s = Mul(p, small) t = Add(s, q) y = MatMul(t, w3)"
    weights = {
        f"w{index + 1}": normal(32, 32, seed=index) + normal(32, 32, seed=9, scale=0.3 * noise)
        for index, noise in enumerate((quiet, loud, last))
    }
    return chain(nodes, x="float[8, 32]", small=np.float32(1e-3), **weights)


@pytest.mark.parametrize("limit", [{"min_cosine": 0.999}, {"min_snr": 30}])
def test_the_layer_that_costs_the_limit_is_neither_the_first_nor_the_noisiest(limit):
    result = verify(branches(), branches(loud=0.1, quiet=0.5, last=0.01), **limit)
    assert "most of all at MatMul 'q_node'" in result.summary
    assert result.mismatch.blame.startswith(
        "This layer alone leaves output 'y' at a cosine of 0.99"
    )


def test_errors_that_only_break_the_limit_together():
    mismatch = verify(branches(), branches(loud=0.1, last=0.08), min_snr=18.7).mismatch
    assert (mismatch.tensor, mismatch.blame[:13]) == ("q", "Errors add up")


def test_the_sound_layer_that_costs_the_limit():
    model = branches()
    outlier = normal(32, 32, seed=1)
    outlier[0, 0] = 20
    model.graph.initializer[2].raw_data = outlier.tobytes()
    copy = converted(model, "dynamic")
    result = verify(model, copy, precision="int8", inputs=sample(model), min_snr=40)
    assert result.mismatch.tensor == "q"
    assert result.mismatch.blame.startswith("No single layer is at fault. This layer alone")


@pytest.mark.parametrize("to", [6, 9, 10])
def test_a_mask_in_another_type_is_not_blamed(to):
    def model(nodes):
        return build(f"g (float[2, 8] x, int64[2, 8] mask) => (float[2, 8] y) {{ {nodes} }}")

    a = model("m = Cast<to = 1>(mask) t = Mul(x, m) y = Tanh(t)")
    b = model(f"m = Cast<to = {to}>(mask) f = Cast<to = 1>(m) t = Mul(x, f) y = Sin(t)")
    assert verify(a, b).mismatch.tensor == "y"


@pytest.mark.parametrize(
    ("a", "b", "is_layout"),
    [
        ("n,8,8,3", "n,3,8,8", True),
        ("n,h,w,3", "n,3,h,w", True),
        ("1,8", "1,9", False),
        ("8", "1,8", False),
    ],
)
def test_inputs_that_are_declared_differently(a, b, is_layout):
    summary = verify(*(chain("y = Abs(x)", x=f"float[{sizes}]") for sizes in (a, b))).summary
    assert f"input 'x' is declared as [{a}] in A and [{b}] in B" in summary
    assert ("layout" in summary) == is_layout


def test_a_fusion_that_does_not_load():
    def model(middle):
        nodes = f"p = Neg(x) q = Sin(p) r = {middle}(q) c = Clip(r, low, high) y = Exp(c)"
        return chain(nodes, x="double[n, 8]", y="double[n, 8]", low=-1.0, high=1.0)

    for result in (verify(model("Relu")), verify(model("Abs"), model("Relu"))):
        assert result.exit_code == 1
        assert "FuseReluClip fails on Relu -> Clip." in result.mismatch.blame


def test_a_model_that_never_loads_is_an_error():
    with pytest.raises(PoolsmithError, match="cannot load"):
        verify(chain("y = Erf(x)", x="int32[4]", y="int32[4]"))


@pytest.mark.parametrize("saturates", [False, True])
def test_vnni_is_named_only_where_sums_saturate(monkeypatch, saturates):
    """B's kernel is made to look wrong, with weights that are full-range and right."""

    def reversing(piece, tensors, run=trial.compute):
        (y,) = run(piece, tensors)
        return [y[::-1] if piece.result.name == "p" else y]

    w = normal(32, 32)
    step = np.abs(w).max() / np.float32(127)
    constants = {"step": step, "unit": np.float32(0.02), "zero": np.uint8(128), "none": np.int8(0)}
    nodes = """q = QuantizeLinear(x, unit, zero)
        p = QLinearMatMul(q, unit, zero, codes, step, none, unit, zero)
        y = DequantizeLinear(p, unit, zero)"""
    copy = chain(nodes, x="float[8, 32]", codes=np.rint(w / step).astype(np.int8), **constants)
    monkeypatch.setattr(causes, "saturates_int8_sums", lambda: saturates)
    monkeypatch.setattr(trial, "compute", reversing)
    source = chain("y = MatMul(x, w)", x="float[8, 32]", w=w)
    blame = verify(source, copy, precision="int8", inputs=normal(8, 32)).mismatch.blame
    assert ("VNNI" in blame) == saturates


def test_the_probe_for_saturation_agrees_with_a_real_layer():
    w = np.full((64, 16), 0.5, np.float32)
    nodes = "q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, codes, z) f = Cast<to = 1>(p)"
    rescale = "k = Mul(s, step) y = Mul(f, k)"
    constants = {"codes": np.full((64, 16), 127, np.int8), "step": np.float32(0.5 / 127)}
    copy = chain(nodes, rescale, x="float[16, 64]", **constants)
    source = chain("y = MatMul(x, w)", x="float[16, 64]", w=w)
    result = verify(source, copy, precision="int8", inputs=1 + normal(16, 64, scale=0.01))
    assert result.equal != host.saturates_int8_sums()
