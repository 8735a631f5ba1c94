"""`poolsmith verify --precision`."""

import json

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from poolsmith.cli import app
from tests.verifier.precision.copies import change, cnn, converted, encoder, sample


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(a, b, *options):
        onnx.save(a, "a.onnx")
        onnx.save(b, "b.onnx")
        np.savez("x.npz", **sample(a))
        return CliRunner().invoke(app, ["verify", "a.onnx", "b.onnx", "--inputs=x.npz", *options])

    return run


def test_sound_layers_with_a_poor_output(run):
    model = encoder(outlier=300)
    done = run(model, converted(model, "dynamic"), "--precision=int8")
    assert done.exit_code == 0
    noisiest = next(line for line in done.stdout.splitlines() if "noisiest  " in line)
    assert "MatMul 'dense_node'" in noisiest
    assert "output 'y' poor" in done.stdout
    assert "poolsmith optimize --precision int8" in done.stdout
    limited = run(model, converted(model, "dynamic"), "--precision=int8", "--min-cosine=0")
    assert (limited.exit_code, "poor" in limited.stdout) == (0, False)


def test_every_faulty_layer_is_listed(run):
    copy = converted(cnn(), "qdq")
    change(copy, "w1_scale", lambda scale: scale * 2)
    change(copy, "w3_scale", lambda scale: scale / 2)
    done = run(cnn(), copy, "--precision=int8", "--all")
    assert done.exit_code == 1
    assert "first at Conv 'c1_node'" in done.stdout
    assert "scale is 2x" in done.stdout
    assert "scale is 0.5x" in done.stdout


def test_json_has_each_layer(run):
    done = run(cnn(), converted(cnn(), "bfloat"), "--precision=bfloat16", "--json")
    layers = json.loads(done.stdout)["precision"]["layers"]
    assert all(40 < layer["snr_db"] < 70 for layer in layers)
    assert {"c1_node", "y_node"} <= {layer["layer"] for layer in layers}


@pytest.mark.parametrize("kind", ["dynamic", "qdq", "qoperator"])
def test_a_quantised_copy_gets_a_hint(run, kind):
    done = run(cnn(), converted(cnn(), kind))
    assert done.exit_code == 1
    assert "--precision int8" in done.stdout
