"""Each native node alone: kernel, stock body and reference."""

import re

import numpy as np
import pytest

from poolsmith import convert, verify
from poolsmith.runtime import library
from poolsmith.verifier import Culprit
from poolsmith.verifier.judges import kernel
from tests.verifier.models import chain, cnn, normal

MAX_POOL = "y = MaxPool<kernel_shape = [3, 3]>(x)"


def test_names_the_kernel_that_ran():
    checks = verify(cnn(), convert(cnn())).sites
    assert [check.node.output for check in checks] == ["peak", "smooth", "mean"]
    for check in checks:
        assert re.fullmatch(r"\w+/\w+", check.kernel)
        assert max(check.native_error, check.body_error) < 1e-4
        assert (check.model, check.culprit) == ("B", None)


def test_a_wrong_kernel(monkeypatch):
    run_kernels = kernel._run_kernel
    monkeypatch.setattr(kernel, "_run_kernel", lambda *args: [y * 1.01 for y in run_kernels(*args)])
    result = verify(cnn(), convert(cnn()))
    assert result.mismatch.tensor == "peak"
    assert "poolsmith's kernel is off" in result.mismatch.blame


@pytest.mark.parametrize("gain", [1, 1.0005])
@pytest.mark.parametrize("sizes", [(200,), (16, 16), (4, 16, 16)])
def test_a_convolution_is_held_to_the_sources_nodes(monkeypatch, sizes, gain):
    def scaled(*arguments, run=kernel._run_kernel):
        return [y * np.float32(gain) for y in run(*arguments)]

    nodes = f"c = Conv<pads = {[1] * 2 * len(sizes)}>(x, w) y = Relu(c)"
    weights = normal(64, 64, *[3] * len(sizes))
    model = chain(nodes, x=f"float{[1, 64, *sizes]}", w=weights)
    monkeypatch.setattr(kernel, "_run_kernel", scaled)
    (site,) = (result := verify(model, convert(model))).sites
    assert ("Convolution" in site.node.op, "/" in site.kernel) == (True, True)
    assert (result.equal, site.culprit) == ((True, None) if gain == 1 else (False, Culprit.KERNEL))


def test_a_wrong_body_although_the_kernel_hides_it():
    source = chain("y = GlobalMaxPool(x)")
    b = convert(source)
    b.functions[0].node[0].op_type = "GlobalAveragePool"
    result = verify(source, b)
    assert result.max_error == 0
    assert result.exit_code == 1
    assert result.sites[0].culprit is Culprit.BODY


def test_a_node_with_no_body_is_still_checked():
    b = convert(chain(MAX_POOL))
    b.ClearField("functions")
    result = verify(chain(MAX_POOL), b)
    assert result.equal
    assert (result.sites[0].native_error, result.sites[0].body_error) == (0, None)


@pytest.mark.parametrize("special", [np.nan, -np.inf])
@pytest.mark.parametrize("swap", [False, True])
def test_says_that_stock_is_off(special, swap):
    x = np.array([[[special, special, 1, 2]]], np.float32)
    source = chain("y = MaxPool<kernel_shape = [2]>(x)", x="float[1, 1, 4]")
    models = [source, convert(source)]
    result = verify(*(reversed(models) if swap else models), inputs={"x": x})
    assert result.exit_code == 1
    assert result.mismatch.blame.startswith("Stock onnxruntime is off")
    assert f"{'A' if swap else 'B'}'s ai.poolsmith::NativeMaxPool" in result.mismatch.blame


def test_nan_that_only_generated_inputs_cause_is_skipped():
    model = chain("root = Sqrt(x) y = MaxPool<kernel_shape = [3, 3]>(root)")
    result = verify(model, convert(model))
    assert result.equal
    assert "Stock onnxruntime is off" in result.skipped[0].reason


def test_nan_that_a_region_makes_and_then_compares_is_skipped():
    pool = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"
    model = chain(
        f"root = Sqrt(x) p = {pool}(root) is = Equal(p, root) n = Neg(x) y = Where(is, x, n)"
    )
    assert verify(model, convert(model)).equal


def test_nan_that_only_a_wrong_program_makes_is_a_fault():
    model = chain("size = Abs(x) y = MaxPool<kernel_shape = [3, 3]>(size)")
    wrong = convert(model)
    (program,) = wrong.graph.node[0].attribute
    program.s = program.s.replace(b"abs", b"sqrt")
    result = verify(model, wrong)
    assert not result.equal
    assert "compute different things" in result.mismatch.blame


def test_a_long_sum_that_stock_rounds_badly_passes_with_a_note():
    model = chain("y = ReduceSum(x, axes)", x="float[1, 500000, 2]", axes=[1])
    result = verify(model, convert(model), inputs={"x": np.full((1, 500000, 2), 0.1, np.float32)})
    assert result.equal
    assert result.outputs[0].excess > 1
    assert any("loses digits in a long sum" in note for note in result.notes)


POOL_OF_T = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(t)"
HOLDERS = {
    "If": f"""t = Tanh(x) y = If(yes) <
        then_branch = g () => (float[] p) {{ p = {POOL_OF_T} }},
        else_branch = g () => (float[] q) {{ q = Neg(t) }}>""",
    "Loop": f"""y = Loop(twice, yes, x) <
        body = g (int64 i, bool go, float[2, 4, 6, 6] t) => (bool on, float[2, 4, 6, 6] p) {{
            on = Identity(go) p = {POOL_OF_T} }}>""",
    "Scan": """y = Scan(x) <num_scan_inputs = 1,
        body = g (float[4, 6, 6] t) => (float[] p) { p = GlobalMaxPool(t) }>""",
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_node_in_a_subgraph_is_checked_alone(holder):
    model = chain(HOLDERS[holder], yes=True, twice=2)
    result = verify(model, convert(model))
    (check,) = result.sites
    assert (check.node.output, check.native_error, check.body_error) == ("p", 0, 0)
    assert (result.equal, result.notes) == (True, ())


def test_a_branch_that_is_never_taken_is_owned_up_to():
    model = chain(HOLDERS["If"], yes=False)
    assert "1 of the ai.poolsmith nodes could not be run" in verify(model, convert(model)).notes[0]


def test_without_the_library_the_bodies_are_checked(monkeypatch, tmp_path):
    right, wrong = convert(cnn()), convert(cnn(kernel=5))
    monkeypatch.setattr(library, "_library", lambda: tmp_path / "absent.so")
    result = verify(cnn(), right)
    assert (result.equal, "library is missing" in result.notes[0]) == (True, True)
    assert [(site.kernel, site.body_error < 1e-4) for site in result.sites] == [(None, True)] * 3
    assert verify(cnn(), wrong).mismatch.tensor == "peak"
