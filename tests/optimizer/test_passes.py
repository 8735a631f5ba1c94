"""Other people's rewrites, on the simulated machine."""

import sys

import onnx
import pytest
from onnx_ir.passes.common import IdentityEliminationPass

from poolsmith import PoolsmithError, convert, optimize
from tests.graph.builders import parse
from tests.optimizer.machine import operators

SLIMMED = ["Sinh", "native AveragePool"]


def wasteful():
    return parse("""g (float[1, 3, 8, 8] x) => (float[1, 3, 6, 6] y) {
        a = Identity(x) b = Sinh(a) y = AveragePool<kernel_shape = [3, 3]>(b) }""")


def drop_identity(model):
    print("chatter")
    del model.graph.node[0]
    model.graph.node[0].input[0] = "x"


def wrong(model):
    next(node for node in model.graph.node if node.op_type == "Sinh").op_type = "Cosh"
    return model


def slow(model):
    model.graph.node.insert(0, onnx.helper.make_node("Max", ["x", "x"], ["same"]))
    model.graph.node[1].input[0] = "same"
    return model


def corrupt(model):
    del model.graph.node[0]
    return model


@pytest.mark.parametrize(
    "given", [drop_identity, IdentityEliminationPass(), IdentityEliminationPass, "onnxslim:slim"]
)
def test_a_pass_is_kept_and_our_rules_run_on_its_result(machine, capsys, tmp_path, given):
    machine.costs["Identity"] = 10
    result = optimize(wasteful(), tmp_path / "out.onnx", passes=[given])
    (report,) = result.passes
    assert report.kept
    assert report.speedup.ratio == pytest.approx(1.5, rel=0.05)
    assert result.speedup.ratio == pytest.approx(3, rel=0.05)
    assert operators(result.model) == SLIMMED
    assert not capsys.readouterr().out
    replayed = convert(wasteful(), plan=result.plan, passes=[given])
    assert replayed.SerializeToString() == (tmp_path / "out.onnx").read_bytes()


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (wrong, "failed verification"),
        (slow, "it measured 0."),
        (corrupt, "'a'"),
        (lambda model: 1 / 0, "raised ZeroDivisionError"),
        (lambda model: sys.exit(1), "raised SystemExit"),
        (lambda model: (model, True), "returned a tuple"),
        (lambda model: model, "changes nothing"),
    ],
)
def test_a_bad_pass_is_dropped_and_the_run_goes_on(machine, bad, reason):
    machine.costs["Max"] = 3
    result = optimize(wasteful(), passes=[bad, drop_identity])
    assert [report.kept for report in result.passes] == [False, True]
    assert reason in result.passes[0].reason
    assert operators(result.model) == SLIMMED
    assert result.plan.passes == (result.passes[1].name,)


def test_a_pass_is_kept_where_our_rules_gain_nothing(machine):
    machine.costs["native AveragePool"] = 11
    result = optimize(wasteful(), passes=drop_identity)
    assert (result.changed, result.needs_library) == (True, False)
    assert operators(result.model) == ["Sinh", "AveragePool"]


def test_a_pass_cannot_cost_a_model_the_operators_that_made_it_fast(machine):
    result = optimize(convert(wasteful()), passes=drop_identity, skip="plain")
    assert not result.changed
    assert "with all changes together" in result.passes[0].reason
    assert result.plan.changes_nothing


def test_a_plan_tells_passes_of_one_name_apart(machine):
    passes = [lambda model: wrong(model), lambda model: drop_identity(model)]
    plan = optimize(wasteful(), passes=passes).plan
    assert operators(convert(wasteful(), plan=plan, passes=passes)) == SLIMMED


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("json", "module:function"),
        ("absent_module:f", "No module named"),
        ("json:absent", "no attribute"),
        ("math:pi", "neither a function"),
    ],
)
def test_a_pass_that_cannot_be_loaded_is_an_error(name, cause):
    with pytest.raises(PoolsmithError, match=cause):
        optimize(wasteful(), passes=[name])
