"""No output is more readable than what it was made from."""

import json
import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import poolsmith
from poolsmith.cli import app
from tests.graph.builders import save_external

OPTIMIZE = "optimize m.onnx --inputs x.npz --budget 0.2 --threads 1"
VERIFY = "verify m.onnx b.onnx --inputs x.npz --report out/page"
EVERYTHING = "-o out/m.onnx --report out/page --save-plan out/plan"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    save_external(tmp_path / "m.onnx")
    Path("weights.bin").chmod(0o644)
    other = onnx.load("m.onnx")
    other.graph.node[0].op_type = "ReduceMax"
    onnx.save(other, "b.onnx")
    np.savez("x.npz", x=np.random.default_rng(0).standard_normal((2, 8, 32), np.float32))
    layer = {"system": "mindspore", "op": "AvgPool", "input_shape": [1, 1, 4, 4]}
    Path("layer.json").write_text(json.dumps(layer))
    Path("out").mkdir()
    yield
    os.umask(umask)


def modes_after(command):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code in (0, 1), result.output
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path("out").iterdir()}


@pytest.mark.parametrize(
    ("command", "private", "outputs"),
    [
        (f"{OPTIMIZE} {EVERYTHING}", "weights.bin", 4),
        (f"{VERIFY} --save-repro out", "weights.bin", 4),
        (f"{VERIFY} --save-repro out", "b.onnx", 4),
        (f"{VERIFY} --save-repro out", "x.npz", 4),
        ("convert m.onnx -o out/m.onnx", "weights.bin", 2),
        ("convert m.onnx -o out/m.onnx --to stock", "m.onnx", 2),
        ("convert m.onnx -o out/m.onnxtxt", "weights.bin", 1),
        ("layer layer.json -o out/m.onnx", "layer.json", 1),
    ],
)
def test_a_private_source_gives_private_outputs(command, private, outputs):
    Path(private).chmod(0o600)
    assert list(modes_after(command).values()) == [0o600] * outputs


def test_private_samples_hide_the_report_but_not_the_model():
    Path("x.npz").chmod(0o600)
    modes = modes_after(f"{OPTIMIZE} {EVERYTHING}")
    assert modes == {"m.onnx": 0o644, "m.onnx.data": 0o644, "page": 0o600, "plan": 0o600}


def test_a_result_that_is_saved_later_is_private_too():
    Path("m.onnx").chmod(0o640)
    poolsmith.optimize("m.onnx", budget=0.2, threads=1).save("out/m.onnx")
    assert [stat.S_IMODE(path.stat().st_mode) for path in Path("out").iterdir()] == [0o640] * 2


@pytest.mark.parametrize(("old", "source"), [(0o644, 0o600), (0o600, 0o644)])
def test_an_output_is_no_more_readable_than_the_one_that_it_replaces_either(old, source):
    Path("out/m.onnx").touch(old)
    Path("weights.bin").chmod(source)
    assert list(modes_after("convert m.onnx -o out/m.onnx").values()) == [0o600] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_what_one_group_may_read_is_not_given_to_another():
    os.chown("weights.bin", -1, os.getegid() + 1)
    Path("weights.bin").chmod(0o640)
    assert list(modes_after("convert m.onnx -o out/m.onnx").values()) == [0o600] * 2
