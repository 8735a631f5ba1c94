"""What `inspect` says about a model's time."""

import numpy as np
import onnx
import pytest

from poolsmith import convert, inspect, optimize
from tests.graph.builders import parse
from tests.optimizer.machine import Machine, pooled_model


@pytest.fixture
def machine(monkeypatch):
    return Machine().install(monkeypatch)


def convolution(kernel=1):
    model = parse("g (float[1, 8, 9, 9] x) => (float[1, 8, 9, 9] y) { y = Relu(c) }")
    model.graph.node.insert(
        0, onnx.helper.make_node("Conv", ["x", "w"], ["c"], name="mixer", auto_pad="SAME_UPPER")
    )
    weights = np.random.default_rng(0).standard_normal((8, 8, kernel, kernel), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def test_an_operator_that_we_do_not_rewrite_is_named(machine):
    machine.costs = {"Sinh": 96, "AveragePool": 4, "native AveragePool": 5}
    result = inspect(pooled_model())
    assert (result.operators[0].op, result.slowest_nodes[0].name) == ("Sinh", "a")
    assert "No rewrite makes this model faster.\nSinh takes 96.0% of the time" in str(result)
    assert "poolsmith optimize" not in str(result)


def test_a_fused_step_is_named_after_its_main_node():
    result = inspect(convolution(kernel=3), skip="mixer")
    (node,) = (each for each in result.slowest_nodes if each.op == "Conv")
    assert result.sites[0].share == pytest.approx(node.share)
    assert (node.name, node.output_shape[2:]) == ("mixer", (9, 9))


def test_a_norm_that_onnxruntime_fuses_counts_once_with_the_sum_before_it():
    model = parse(
        """g (float[4, 2] x) => (float[4, 2] y) <float eps = {1e-5}, float two = {2},
        float[2] gain = {1, 2}, float[2] bias = {3, 4}> {
        a = Add(x, x) m = ReduceMean<axes = [-1]>(a) d = Sub(a, m) s = Pow(d, two)
        v = ReduceMean<axes = [-1]>(s) e = Add(v, eps) r = Sqrt(e) n = Div(d, r)
        g = Mul(n, gain) y = Add(g, bias) }""",
        opset=17,
    )
    assert [(each.op, each.count) for each in inspect(model).operators] == [("LayerNorm", 1)]


def test_a_spelled_layer_counts_once_before_and_after_it_is_fused(machine):
    machine.costs = {"ReduceMean": 2, "Sub": 1, "Div": 1, "native Region": 6, "Hardmax": 2}
    machine.costs |= {"MatMul": 9, "native ReduceMean": 9}
    model = parse("""g (float[4, 8] x) => (float[4, 8] y) <float eps = {1e-5}, int64[1] at = {-1}> {
        m = ReduceMean(x, at) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, at)
        e = Add(v, eps) r = Sqrt(e) n = Div(d, r) y = Hardmax(n) }""")
    for each in (model, convert(model)):
        result = inspect(each)
        top = result.operators[0]
        assert (top.op, top.count, top.share) == ("LayerNorm", 1, pytest.approx(0.75))
        assert "LayerNorm 1 75.0% left alone" in " ".join(str(result).split())


def test_nothing_is_predicted_of_what_was_not_tried(machine):
    result = inspect(pooled_model(), budget=0.1)
    assert (result.expected_speedup, result.untried_share) == (1, 0.5)
    assert "The budget ran out" in str(result)
    assert not any(claim in str(result) for claim in ("predict", "No rewrite"))


@pytest.mark.parametrize(
    ("int8_cost", "budget", "words", "is_offered"),
    [(4, None, "at 2.50x", True), (20, None, "only 0.50x", False), (4, 0.1, "not tried", True)],
)
def test_int8_is_predicted_from_a_copy(machine, int8_cost, budget, words, is_offered):
    machine.costs = {"Conv": 10, "int8 Conv": int8_cost}
    text = " ".join(str(inspect(convolution(), budget=budget)).split())
    assert words in text
    assert ("--precision int8" in text) == is_offered


def test_int8_is_not_offered_for_layers_that_matter_little_or_are_skipped(machine):
    machine.costs = {"Conv": 1, "Relu": 9}
    assert inspect(convolution()).int8 is None
    machine.costs = {"Conv": 9, "Relu": 1}
    assert inspect(convolution(), skip="mixer").int8 is None


@pytest.mark.parametrize("run", [True, False])
def test_a_model_of_many_kinds_fits_one_screen(machine, run):
    maps = ["Sin", "Cos", "Tanh", "Atan", "Sigmoid", "Relu", "Elu", "Selu", "Erf", "Abs", "Floor"]
    reductions = [f"Reduce{kind}" for kind in ("Max", "Min", "Mean", "Sum", "L1", "L2", "Prod")]
    pools = ["GlobalMaxPool", "GlobalAveragePool", "MaxPool<kernel_shape = [3]>"]
    ops = [*maps, *reductions, *pools] * 3
    nodes = " ".join(f"y{index} = {op}(x)" for index, op in enumerate(ops))
    outputs = ", ".join(f"float[?, ?, ?] y{index}" for index in range(len(ops)))
    model = parse(f"g (float[1, 3, 9] x) => ({outputs}) {{ {nodes} }}")
    for index, node in enumerate(model.graph.node):
        node.name = "line\n" * 99 + str(index)
    machine.costs = {op.split("<")[0]: 1 for op in ops}
    assert len(str(inspect(model, run=run)).splitlines()) <= 50
    assert len(str(inspect(model, run=run, all_layers=True)).splitlines()) > 50


def test_pools_that_lose_by_different_amounts_share_a_row(machine):
    machine.costs, machine.blocked = {"MaxPool": 5}, True
    model = parse("""g (float[1, 3, 20] x) => (float[1, 3, 9] y) {
        a = MaxPool<kernel_shape = [3]>(x) b = Hardmax(a) c = MaxPool<kernel_shape = [5]>(b)
        d = Hardmax(c) y = MaxPool<kernel_shape = [6]>(d) }""")
    (row,) = (line for line in str(optimize(model)).splitlines() if "MaxPool" in line)
    assert row.split()[:3] == ["MaxPool", "3", "100.0%"]
