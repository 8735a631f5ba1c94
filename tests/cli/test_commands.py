"""The commands, called within this process."""

import json

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import poolsmith
from poolsmith.cli import app
from poolsmith.cli.options import parse_shapes
from tests.graph.builders import computes_like_weighted_model, parse, save_external, weighted_model
from tests.optimizer.machine import Machine, pooled_model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    Machine().install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    onnx.save(pooled_model(), "m.onnx")


def invoke(command, status=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_version_and_lib():
    assert invoke("--version").stdout == f"poolsmith {poolsmith.__version__}\n"
    assert invoke("lib").stdout == f"{poolsmith.get_library_path()}\n"


def test_optimize_prints_a_table_and_two_lines_that_load_the_result(tmp_path):
    result = invoke("optimize m.onnx --report page.html")
    for expected in ("native AveragePool", "before", "after", "speed-up", "largest error"):
        assert expected in result.stdout
    assert "profiling" in result.stderr
    assert "native AveragePool" in (tmp_path / "page.html").read_text()
    loaded = {}
    exec("\n".join(line.strip() for line in result.stdout.splitlines()[-2:]), loaded)
    assert loaded["session"].get_modelmeta().custom_metadata_map["poolsmith.threads"] == "1"
    assert (tmp_path / "m.optimized.onnx").exists()


@pytest.mark.parametrize("option", ["--stock-only", "--min-gain 500%", "--min-gain 5"])
def test_with_no_gain_the_graph_is_written_unchanged(option):
    assert "unchanged" in invoke(f"optimize m.onnx -o out.onnx {option}").stdout
    assert [node.domain for node in onnx.load("out.onnx").graph.node] == ["", "", ""]


@pytest.mark.parametrize(
    ("command", "key"),
    [("optimize m.onnx", "speedup"), ("inspect m.onnx", "sites"), ("bench m.onnx m.onnx", "b")],
)
def test_json_is_all_that_is_printed(command, key):
    document = json.loads(invoke(f"{command} --json --shape x:2,3,12,12").stdout)
    assert document[key]
    assert document["shapes"] == {"x": [2, 3, 12, 12]}


def test_inspect_ends_with_the_most_that_can_be_gained():
    assert invoke("inspect m.onnx").stdout.endswith("at most 2.00x.\n")
    assert "was not run" in invoke("inspect m.onnx --no-run").stdout


def test_names_stay_text():
    model = pooled_model()
    model.graph.node[1].name = "[bold]\x1b[2J\n"
    onnx.save(model, "m.onnx")
    assert r"'[bold]\x1b[2J\n'" in invoke("inspect m.onnx").stdout


def ir_version_3(model):
    model.CopyFrom(
        parse(
            """g (float[2, 8, 32] x, float[32, 32] weights) => (float[2, 32] y) {
                mean = ReduceMean<axes = [1], keepdims = 0>(x) y = MatMul(mean, weights) }""",
            opset=8,
            ir_version=3,
        )
    )
    model.graph.initializer.append(weighted_model().graph.initializer[1])


def wrong_value_info(model):
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("mean", 7, [5]))


@pytest.mark.parametrize("spoil", [ir_version_3, wrong_value_info])
def test_odd_files_convert_like_a_clean_one(spoil):
    model = weighted_model()
    spoil(model)
    onnx.save(model, "m.onnx")
    invoke("convert m.onnx -o m.onnx")
    assert onnx.load("m.onnx").graph.node[0].domain == "ai.poolsmith"
    assert computes_like_weighted_model("m.onnx")


def test_convert_gives_the_same_bytes_and_goes_both_ways(tmp_path):
    save_external(tmp_path / "in/m.onnx")
    written = []
    for _ in range(2):
        invoke("convert in/m.onnx -o native.onnx")
        written.append([path.read_bytes() for path in sorted(tmp_path.glob("native.*"))])
    assert written[0] == written[1]
    invoke("convert native.onnx -o stock.onnx --to stock")
    assert not onnx.load("stock.onnx").functions
    assert computes_like_weighted_model("stock.onnx")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("convert absent.onnx -o out.onnx", "absent.onnx"),
        ("convert m.onnx -o absent/out.onnx", "no folder absent"),
        ("convert m.onnx -o out.onnx --to gpu", "'gpu'"),
        ("optimize m.onnx -o out.onnx --report absent/r.html", "no folder absent"),
        ("optimize m.onnx -o out.onnx --shape x:1,-3", "--shape takes"),
        ("optimize m.onnx -o out.onnx --shape x:99999999,3,12,12", "GiB"),
        ("optimize m.onnx -o out.onnx --range x:1", "--range takes"),
        ("optimize m.onnx -o out.onnx --min-gain much", "--min-gain takes"),
        ("optimize m.onnx -o out.onnx --threads 0", "--threads"),
        ("optimize m.onnx -o out.onnx --inputs names.npz", "names.npz"),
        ("optimize m.onnx -o out.onnx --inputs pickled.npz", "pickled.npz"),
        ("inspect m.onnx --inputs names.npz", "names.npz"),
        ("bench m.onnx names.npz", "names.npz"),
    ],
)
def test_bad_input_gets_status_2_and_loses_nothing(tmp_path, command, cause):
    np.savez("names.npz", z=np.zeros(1))
    np.savez("pickled.npz", x=np.array([{}]))
    (tmp_path / "out.onnx").write_bytes(b"old")
    result = invoke(command, status=2)
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) <= 4
    assert not result.stdout
    assert (tmp_path / "out.onnx").read_bytes() == b"old"


def test_a_name_may_hold_colons():
    assert parse_shapes(["input:0:1, 3", "scalar:"]) == {"input:0": (1, 3), "scalar": ()}
