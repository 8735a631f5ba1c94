"""`optimize --precision int8`: real quantising and real outputs, on the simulated machine."""

import json
import logging

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from typer.testing import CliRunner

from poolsmith import PoolsmithError, bench, convert, optimize, verify
from poolsmith.cli import app
from poolsmith.graph import load_model
from poolsmith.optimizer import Plan
from poolsmith.rewrite.int8.recipes import split_samples
from poolsmith.runtime.inputs import InputOptions
from tests.graph.builders import parse
from tests.optimizer.machine import operators
from tests.reports.test_pages import Page

WIDTH = 32
PRODUCTS = f"""g (float[1, 4, {WIDTH}] x) => (float[1, 4, {WIDTH}] early, float[1, 4, {WIDTH}] y) {{
    [first] early = MatMul(x, w0)
    [second] b = MatMul(early, w1)
    wide = Mul(b, stretch)
    [outlier] c = MatMul(wide, w2)
    [last] y = MatMul(c, w3) }}"""
CONVOLUTIONS = """g (float[1, 8, 6, 6] x) => (float[1, 5] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w0) b = Relu(a)
    c = Conv<pads = [1, 1, 1, 1]>(b, w1) d = Add(b, c)
    e = Conv<pads = [1, 1, 1, 1]>(d, w2) f = GlobalAveragePool(e) h = Flatten(f)
    y = Gemm<transB = 1>(h, w3, bias) }"""


def weighted(text, weights, opset=18):
    model = parse(text, opset)
    tensors = (numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items())
    model.graph.initializer.extend(tensors)
    return model


def products(seed=0):
    """One channel of the third product's input is 300 times the others, which its weights undo."""
    rng = np.random.default_rng(seed)
    weights = {f"w{i}": np.linalg.qr(rng.standard_normal((WIDTH, WIDTH)))[0] for i in range(4)}
    weights["stretch"] = np.array([300] + [1] * (WIDTH - 1))
    weights["w2"] /= weights["stretch"][:, None]
    return weighted(PRODUCTS, weights)


def convolutions(seed=0, opset=18):
    rng = np.random.default_rng(seed)
    shapes = {"w0": (8, 8, 3, 3), "w1": (8, 8, 3, 3), "w2": (8, 8, 3, 3), "w3": (5, 8), "bias": 5}
    return weighted(CONVOLUTIONS, {k: rng.normal(0, 0.2, s) for k, s in shapes.items()}, opset)


def samples(model, count=30, seed=0):
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    rng = np.random.default_rng(seed)
    return [{"x": rng.uniform(-1, 1, shape).astype(np.float32)} for _ in range(count)]


def to_int8(model, output=None, **options):
    return optimize(model, output, **{"precision": "int8", "inputs": samples(model)} | options)


@pytest.fixture(autouse=True)
def costs(machine):
    machine.costs = {"MatMul": 10, "Gemm": 1, "MatMulInteger": 3, "Conv": 10, "int8 Conv": 3}


def test_the_outlier_layer_alone_stays_in_float():
    handlers = list(logging.root.handlers)
    result = to_int8(products(), min_cosine=0.99)
    assert result.int8.float_layers == ("outlier",)
    assert operators(result.model).count("MatMulInteger") == 3
    assert result.speedup.ratio == pytest.approx(40 / 19, rel=0.05)
    assert (result.int8.tuning_samples, result.int8.held_out_samples) == (20, 10)
    assert (result.int8.held_out.cosine > 0.99, result.warnings) == (True, ())
    unseen = samples(products(), seed=1)
    assert verify(products(), result.model, inputs=unseen, precision="int8", min_cosine=0.99).equal
    assert logging.root.handlers == handlers


@pytest.mark.parametrize("make", [products, convolutions])
def test_no_sum_can_saturate_without_vnni(machine, make):
    result = to_int8(make(), min_snr=15)
    weights = [numpy_helper.to_array(each) for each in result.model.graph.initializer]
    codes = [each for each in weights if each.itemsize == 1 and each.ndim > 1]
    assert len(codes) >= 3
    assert all(each.dtype == np.uint8 or np.abs(each).max() <= 64 for each in codes)


def test_only_the_named_outputs_count():
    assert to_int8(products(), min_cosine=0.99, outputs="early").int8.float_layers == ()


def test_a_skipped_layer_stays_in_float():
    result = to_int8(products(), min_cosine=0.99, skip="first")
    assert result.int8.float_layers == ("first", "outlier")


def test_a_limit_that_nothing_meets_gives_the_float_result_and_one_that_would_pay():
    result = to_int8(products(), min_snr=80)
    assert (result.changed, result.int8.held_out) == (False, None)
    assert result.int8.reason == "no recipe met the limit"
    again = to_int8(products(), min_snr=result.int8.limit_that_pays.snr_db - 0.01)
    assert again.speedup.ratio == pytest.approx(result.int8.speedup_at_that_limit.ratio, rel=0.05)


def test_int8_must_beat_the_float_result(machine):
    machine.costs |= {"native GlobalAveragePool": 0, "GlobalAveragePool": 30, "int8 Conv": 11}
    result = to_int8(convolutions(), min_snr=15)
    assert (result.needs_library, result.plan.int8) == (True, None)
    assert result.verification.equal
    assert result.int8.limit_that_pays is None


def test_our_rewrites_go_on_top(machine):
    machine.costs |= {"GlobalAveragePool": 30}
    result = to_int8(convolutions(), min_snr=15)
    assert result.needs_library
    assert "QuantizeLinear" in operators(result.model)
    assert result.speedup.ratio > 2 * result.stock_speedup.ratio


def test_a_sample_that_was_held_out_can_refuse_a_recipe():
    """Calibration has not seen values so large."""
    given = samples(convolutions())
    _, (held_out, *_) = split_samples(load_model(convolutions()), InputOptions(given))
    next(each for each in given if np.array_equal(each["x"], held_out()["x"]))["x"] += 20
    result = to_int8(convolutions(), inputs=given, min_snr=15)
    assert any(each.accuracy.snr_db > 20 for each in result.int8.recipes)
    assert "QuantizeLinear" not in operators(result.model)


def test_too_few_samples_are_warned_of():
    (warning,) = to_int8(products(), inputs=samples(products(), 6), min_cosine=0.99).warnings
    assert "only 2 samples could be held out" in warning


def test_an_old_opset_gets_a_recipe_that_it_can_hold():
    result = to_int8(convolutions(opset=11), min_snr=15)
    assert (result.plan.int8.per_channel, result.verification.equal) == (False, True)


def test_external_weights_are_quantised_or_kept(tmp_path):
    source, out = tmp_path / "m.onnx", tmp_path / "out.onnx"
    onnx.save(products(), source, save_as_external_data=True, location="m.data")
    result = optimize(source, out, precision="int8", inputs=samples(products()), min_cosine=0.99)
    assert result.int8.float_layers == ("outlier",)
    (tmp_path / "m.data").unlink()
    assert verify(products(), out, inputs=samples(products(), 3), min_cosine=0.99).equal


def test_weights_that_are_shared_through_identity_nodes_are_quantised():
    text = """g (float[1, 8, 6, 6] x) => (float[1, 8, 2, 2] y) {
        w_again = Identity(w) bias_again = Identity(bias)
        a = Conv(x, w, bias) y = Conv(a, w_again, bias_again) }"""
    rng = np.random.default_rng(0)
    weights = {"w": rng.normal(0, 0.2, (8, 8, 3, 3)), "bias": rng.normal(0, 0.2, 8)}
    result = to_int8(weighted(text, weights), min_snr=15)
    kernels = [numpy_helper.to_array(w) for w in result.model.graph.initializer if len(w.dims) == 4]
    assert [kernel.itemsize for kernel in kernels] == [1, 1]


def test_a_model_with_nothing_to_quantise_says_so():
    model = parse("g (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, x) }")
    assert "no convolution or matrix product" in to_int8(model, min_cosine=0.9).int8.reason


@pytest.mark.parametrize("make", [products, convolutions])
def test_a_plan_replays_to_the_same_bytes_and_on_other_weights(tmp_path, make):
    out, plan, given = tmp_path / "out.onnx", tmp_path / "plan.json", samples(make())
    result = to_int8(make(), out, min_snr=15, save_plan=plan)
    assert Plan.load(plan).int8 == result.plan.int8 is not None
    inputs = given if make is convolutions else None
    assert convert(make(), plan=plan, inputs=inputs).SerializeToString() == out.read_bytes()
    retrained = convert(make(1), plan=plan, inputs=inputs)
    assert operators(retrained) == operators(result.model)
    assert verify(make(1), retrained, inputs=given, precision="int8", min_snr=12).equal


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ({"per_channel": True}, "give samples with --inputs"),
        ({"float_layers": ["gone"]}, "the layer 'gone' is missing"),
        ({"weights": "int4"}, "'weights'"),
    ],
)
def test_a_plan_that_cannot_be_replayed_is_refused(recipe, cause):
    with pytest.raises(PoolsmithError, match=cause):
        convert(convolutions(), plan=Plan.from_dict({"poolsmith_plan": 1, "int8": recipe}))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs a limit"),
        ({"min_cosine": 0.9, "inputs": None}, "needs real samples"),
        ({"min_cosine": 0.9, "precision": None}, "needs --precision int8"),
        ({"min_cosine": 0.9, "precision": "float16"}, "can be int8"),
        ({"min_cosine": 0.9, "outputs": ["z"]}, "no 'z', only early, y"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(PoolsmithError, match=cause):
        to_int8(products(), **options)


def test_bench_measures_each_copy_against_the_first():
    copy = to_int8(products(), min_cosine=0.99).model
    renamed = products()
    renamed.graph.output[1].name = renamed.graph.node[-1].output[0] = "z"
    a, same, small, other = bench(
        products(), products(), copy, renamed, inputs=samples(copy, 5)
    ).timings
    assert (a.accuracy, same.accuracy.cosine, other.accuracy) == (None, 1, None)
    assert 0.99 < small.accuracy.cosine < 1
    assert small.megabytes == copy.ByteSize() / 1e6 < a.megabytes
    assert small.speedup.ratio == pytest.approx(40 / 19, rel=0.05)


def test_the_commands_show_the_trade(tmp_path, monkeypatch):
    def printed(command):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    onnx.save(products(), "m.onnx")
    (tmp_path / "samples").mkdir()
    for index, sample in enumerate(samples(products())):
        np.savez(f"samples/{index}.npz", **sample)
    command = "optimize m.onnx -o q.onnx --precision int8 --inputs samples"

    assert "would pay    --min-snr " in printed(f"{command} --min-snr 80")
    document = json.loads(printed(f"{command} --min-top1 70% --json"))
    assert document["int8"]["held_out"]["top1"] >= 0.7
    text = printed(f"{command} --min-cosine 0.99 --report page.html")
    assert (text.count("chosen"), "in float       outlier\n" in text) == (1, True)
    page = Page((tmp_path / "page.html").read_text())
    dots = [dot for dot in page.tags["circle"] if dot["class"] == "faint" or dot["r"] == "7"]
    assert len(dots) == text.count(" per ")
    header, *rows = printed("bench m.onnx q.onnx m.onnx --inputs samples").splitlines()[:4]
    assert header.split()[-3:] == ["speed-up", "cosine", "SNR"]
    assert [row.split()[0] for row in rows] == ["m.onnx", "q.onnx", "m.onnx"]
