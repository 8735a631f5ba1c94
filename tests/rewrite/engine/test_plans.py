"""Saving a plan, and replaying it."""

import json
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from poolsmith import PoolsmithError, convert, optimize, verify
from poolsmith.graph.documents import MAX_FILE_BYTES
from poolsmith.optimizer import Plan
from poolsmith.rewrite.engine.plans import Recipe
from tests.graph.builders import parse
from tests.optimizer.machine import Machine, operators

POOL = {"rule": "plain", "operator": "AveragePool", "sites": ["pool"]}


def trained(seed, opset=18, names=("pool", "peak")):
    model = parse(
        f"""g (float[N, 3, 9, 9] x) => (float[N, 3, 5, 5] y) {{
            half = Constant<value = float {{0.5}}>()
            a = Mul(x, half) b = Conv(a, w)
            [{names[0]}] c = AveragePool<kernel_shape = [3, 3]>(b)
            [{names[1]}] y = MaxPool<kernel_shape = [3, 3]>(c) }}""",
        opset,
    )
    weights = np.random.default_rng(seed).standard_normal((3, 3, 1, 1), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model


def plan_of(**fields):
    return Plan.from_dict({"poolsmith_plan": 1, **fields})


@pytest.mark.parametrize("kind", ["native", "older opset", "tuned before", "back to stock"])
def test_replay_gives_what_optimize_would_write_for_any_weights(monkeypatch, tmp_path, kind):
    costs = {"Conv": 10, "AveragePool": 10, "AveragePool-19": 50, "native MaxPool": 5}
    Machine(costs).install(monkeypatch)
    for seed in (0, 1):
        source = trained(seed, 19 if kind == "older opset" else 18)
        source = convert(source) if kind in ("tuned before", "back to stock") else source
        out, plan = tmp_path / "out.onnx", tmp_path / f"plan{seed}.json"
        assert optimize(source, out, save_plan=plan, stock_only=kind == "back to stock").changed
        convert(source, plan=tmp_path / "plan0.json", output=tmp_path / "again.onnx")
        assert (tmp_path / "again.onnx").read_bytes() == out.read_bytes()
    assert plan.read_text() == (tmp_path / "plan0.json").read_text()


def test_a_plan_tells_nodes_of_one_name_apart():
    model = trained(0, names=("pool", "pool"))
    plan = plan_of(rewrites=[{"rule": "plain", "operator": "MaxPool", "sites": ["pool#2"]}])
    assert operators(convert(model, plan=plan))[-2:] == ["AveragePool", "native MaxPool"]


def test_a_skip_overrides_a_plan():
    result = convert(trained(0), plan=plan_of(rewrites=[POOL]), skip="po*")
    assert operators(result) == operators(trained(0))


def test_convert_leaves_skipped_nodes_alone():
    result = convert(trained(0), skip=["pe*"])
    assert operators(result)[-2:] == ["native AveragePool", "MaxPool"]
    assert verify(trained(0), result).equal


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rewrites": [POOL | {"sites": ["pool", "gone"]}]}, "the node 'gone' is missing"),
        ({"rewrites": [POOL | {"sites": ["peak"]}]}, "does not apply to the node 'peak'"),
        ({"rewrites": [POOL | {"variant": 1}]}, "does not apply to the node 'pool'"),
        ({"rewrites": [POOL | {"rule": "magic"}]}, "no rule 'magic'"),
        ({"lower_opset": True}, "cannot move to opset 18"),
    ],
)
def test_a_plan_that_does_not_fit_is_refused(fields, cause):
    with pytest.raises(PoolsmithError, match=cause):
        convert(trained(0), plan=plan_of(**fields))


def test_a_plan_never_imports_a_pass(tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("def run(model): return model")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PoolsmithError, match="add --pass stranger:run"):
        convert(trained(0), plan=plan_of(passes=["stranger:run"]))
    assert "stranger" not in sys.modules


def test_a_pass_that_the_plan_lacks_is_not_run():
    result = convert(trained(0), plan=plan_of(rewrites=[POOL]), passes=[lambda model: 1 / 0])
    assert "native AveragePool" in operators(result)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * (MAX_FILE_BYTES + 1), "at most 16 MiB"),
        ("[]", "not a plan"),
        ('{"poolsmith_plan": 2}', "version 2, and this poolsmith reads 1"),
        ('{"poolsmith_plan": 1, "rewrite": []}', "unknown field 'rewrite'"),
        ('{"poolsmith_plan": 1, "passes": [3]}', "'passes' must be of type str"),
        ('{"poolsmith_plan": 1, "rewrites": [{"sites": ["a"]}]}', "no 'rule'"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "plan.json").write_text(content)
    with pytest.raises(PoolsmithError, match=rf"plan\.json.*{cause}"):
        Plan.load(tmp_path / "plan.json")


def test_a_plan_saved_by_a_windows_editor_is_the_same_plan(tmp_path):
    plan = plan_of(rewrites=[POOL])
    text = "\ufeff" + json.dumps(plan.to_dict(), indent=1).replace("\n", "\r\n")
    (tmp_path / "plan.json").write_bytes(text.encode())
    assert Plan.load(tmp_path / "plan.json") == plan


names = st.text(min_size=1, max_size=8)
recipes = st.builds(Recipe, names, st.none() | names, st.integers(0, 2))


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.booleans(), st.lists(names), st.dictionaries(names, recipes))
def test_any_plan_survives_its_file(tmp_path_factory, to_stock, passes, rewrites):
    plan = Plan(to_stock, tuple(passes), rewrites, {"shapes": {"x": [1, 2], "s": []}})
    path = tmp_path_factory.getbasetemp() / "any_plan.json"
    plan.save(path)
    assert Plan.load(path) == plan


def test_a_plan_replays_with_its_weights_absent(tmp_path):
    model = trained(0)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(999, np.float32), "unused"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "m.data").unlink()
    result = convert(tmp_path / "m.onnx", plan=plan_of(rewrites=[POOL]))
    assert "native AveragePool" in operators(result)
    assert result.graph.initializer[-1].external_data[0].value == "m.data"
