"""`optimize` through onnxruntime, where the outcome is beyond the reach of any noise."""

from pathlib import Path

import onnx
import pytest

import poolsmith
from poolsmith import bench, convert, inspect, optimize
from poolsmith.runtime import library
from tests.graph.builders import parse
from tests.optimizer.machine import operators

EXAMPLES = Path(__file__).parents[2] / "examples/passes"


def wide_pool(opset=18):
    """Stock visits 961 cells for each result. Our kernel, and two stock pools, need far fewer."""
    return parse(
        """g (float[1, 1, 96, 96] x) => (float[1, 1, 66, 66] y) {
            [wide] y = AveragePool<kernel_shape = [31, 31]>(x) }""",
        opset,
    )


@pytest.fixture
def no_library(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "_library", lambda: tmp_path / "absent.so")


def test_a_large_gain_is_kept_and_replays_to_the_same_bytes(tmp_path):
    out, plan = tmp_path / "out.onnx", tmp_path / "plan.json"
    result = optimize(wide_pool(), out, save_plan=plan, budget=600)
    assert result.changed
    assert result.verification.equal
    assert min(result.before_mb, result.after_mb) > 0
    convert(wide_pool(), plan=plan, output=tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == out.read_bytes()


def test_with_no_gain_the_output_has_the_bytes_of_the_input(tmp_path):
    text = "\ufeff# A comment that no parser keeps.\r\n" + onnx.printer.to_text(wide_pool())
    source = tmp_path / "m.onnxtxt"
    source.write_bytes(text.encode())
    result = optimize(source, tmp_path / "out.onnxtxt", skip="wide", budget=1)
    convert(source, plan=result.plan, output=tmp_path / "again.onnxtxt")
    for name in ("out.onnxtxt", "again.onnxtxt"):
        assert (tmp_path / name).read_bytes() == text.encode()
    result.save(tmp_path / "out.onnx")
    assert operators(onnx.load(tmp_path / "out.onnx")) == ["AveragePool"]


def test_the_example_pass_is_kept(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    model = EXAMPLES / "kurtosis.onnxtxt"
    result = optimize(model, passes=["fourth_power:rewrite"], stock_only=True, budget=2)
    assert result.passes[0].kept
    assert "Pow" not in operators(result.model)


@pytest.mark.usefixtures("no_library")
def test_without_the_library_stock_rewrites_still_gain():
    result = optimize(wide_pool(opset=19), budget=600)
    assert (result.changed, result.needs_library) == (True, False)
    assert "library is missing" in result.warnings[0]
    assert result.plan.tuned_on["instruction_set"] == "none"


@pytest.mark.usefixtures("no_library")
def test_without_the_library_the_other_commands_work():
    native = convert(wide_pool())
    assert operators(native) == ["native AveragePool"]
    timed = bench(wide_pool(), native, budget=0.01)
    assert not timed.b.library
    assert "plain ONNX" in timed.warnings[0]
    for model in (wide_pool(), native):
        (site,) = inspect(model, budget=0.01).sites
        assert (site.kernel, site.share > 0) == (None, True)


def test_bench_refuses_a_provider_that_is_not_there():
    with pytest.raises(poolsmith.PoolsmithError, match="AbsentExecutionProvider"):
        bench(wide_pool(), wide_pool(), provider="AbsentExecutionProvider")


def test_dir_lists_the_functions():
    assert {"optimize", "convert", "verify", "inspect", "bench", "session"} <= set(dir(poolsmith))
