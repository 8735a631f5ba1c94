"""No command writes over a file that it reads, or over another of its outputs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import poolsmith
from poolsmith.cli import app
from poolsmith.graph import load_model, to_proto
from tests.graph.builders import computes_like_weighted_model, save_external, weighted_model

LAYER = {"system": "mindspore", "op": "AvgPool", "input_shape": [1, 1, 4, 4]}
SAMPLES = ["x.npz", "samples/x.npz", "zoo/test_data_set_0/input_0.pb"]
INPUTS = "--inputs x.npz --inputs samples --inputs zoo"
MODEL = ["m.onnx", "weights.bin"]
VERIFY = f"verify m.onnx b/m.onnx {INPUTS} --library ops.so"

# A command with a gap for one output, and the files that must not fill it.
FORBIDDEN = {
    "convert m.onnx --plan plan.json -o {}": ["weights.bin", "plan.json"],
    f"optimize m.onnx {INPUTS} -o {{}}": ["weights.bin", *SAMPLES],
    f"optimize m.onnx {INPUTS} -o out --report {{}}": [*MODEL, *SAMPLES],
    f"optimize m.onnx {INPUTS} -o out --save-plan {{}}": [*MODEL, *SAMPLES],
    f"{VERIFY} --report {{}}": [*MODEL, "b/m.onnx", "b/weights.bin", *SAMPLES, "ops.so"],
    "layer layer.json -o {}": ["layer.json"],
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    save_external(tmp_path / "m.onnx")
    save_external(tmp_path / "b/m.onnx")
    monkeypatch.chdir(tmp_path)
    x = np.ones((2, 8, 32), np.float32)
    for sample in map(Path, SAMPLES):
        sample.parent.mkdir(parents=True, exist_ok=True)
    np.savez(SAMPLES[0], x=x)
    np.savez(SAMPLES[1], x=x)
    onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), SAMPLES[2])
    Path("layer.json").write_text(json.dumps(LAYER))
    # Neither is valid: the refusal comes before either is read.
    Path("plan.json").write_text("plan")
    Path("ops.so").write_text("library")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(command):
    before = contents()
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 2, command
    assert "would overwrite" in result.stderr, command
    assert contents() == before


@pytest.mark.parametrize("command", FORBIDDEN)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_lands_on_an_input(command, link):
    for number, read in enumerate(FORBIDDEN[command]):
        output = f"link{number}" if link else read
        if link:
            link(read, output)
        assert_refused(command.format(output))


@pytest.mark.parametrize(
    "command",
    [
        "optimize m.onnx -o out --report out",
        "optimize m.onnx -o out --report out.data",
        "optimize m.onnx -o out --report page --save-plan page",
        "optimize m.onnx --report m.optimized.onnx",
        "optimize m.onnx -o m.onnx --save-plan m.onnx",
        "verify m.onnx b/m.onnx --save-repro . --report a.onnx",
        "verify m.onnx b/m.onnx --save-repro new --report new",
    ],
)
def test_no_two_outputs_share_a_file(command):
    assert_refused(command)


def test_a_data_file_does_not_land_on_an_input():
    Path("plan.json").rename("out.data")
    assert_refused("convert m.onnx --plan out.data -o out")


@pytest.mark.parametrize(
    "arguments", ["a.onnx m.onnx", "m.onnx b.onnx", "m.onnx m.onnx --inputs inputs.npz"]
)
def test_a_reproducer_does_not_replace_the_pair_that_is_being_checked(arguments):
    for name in ("a.onnx", "b.onnx"):
        onnx.save(weighted_model(), name)
    shutil.copy("x.npz", "inputs.npz")
    assert_refused(f"verify {arguments} --save-repro .")


def test_the_functions_refuse_as_the_commands_do():
    before = contents()
    for call in (
        lambda: poolsmith.optimize("m.onnx", "weights.bin"),
        lambda: poolsmith.optimize("m.onnx", report="m.onnx"),
        lambda: poolsmith.verify("m.onnx", "b/m.onnx", report="b/weights.bin"),
    ):
        with pytest.raises(poolsmith.PoolsmithError, match="would overwrite"):
            call()
    assert contents() == before


@pytest.mark.parametrize("command", ["convert", "optimize --budget 0.2"])
def test_a_model_may_be_replaced_in_place(command):
    weights = Path("weights.bin").read_bytes()
    result = CliRunner().invoke(app, f"{command} m.onnx -o m.onnx".split())
    assert result.exit_code == 0, result.output
    assert computes_like_weighted_model(to_proto(load_model("m.onnx")))
    assert Path("weights.bin").read_bytes() == weights
