"""`poolsmith layer`"""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import poolsmith
from poolsmith.cli import app

DESCRIPTION = json.dumps(
    {
        "system": "tfjs",
        "op": "avgPool",
        "attrs": {"filterSize": 2, "strides": 2, "pad": "same"},
        "input_shape": ["batch", 3, 4, 1],
        "dtype": "float32",
    }
)


def layer(folder, content, *options):
    (folder / "pool.json").write_bytes(content)
    return CliRunner().invoke(app, ["layer", str(folder / "pool.json"), *map(str, options)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_prints_shape_pads_and_differences(tmp_path, encoding):
    result = layer(tmp_path, DESCRIPTION.encode(encoding))
    assert result.exit_code == 0
    for text in ("[batch, 2, 2, 1]", "[(0, 1), (0, 0)]", "Unlike ONNX: Channels come last"):
        assert text in result.stdout


def test_json(tmp_path):
    document = json.loads(layer(tmp_path, DESCRIPTION.encode(), "--json").stdout)
    assert document["pads"] == [[0, 1], [0, 0]]
    assert document["nodes"] == ["ai.poolsmith.ChannelsLastAveragePool"]


@pytest.mark.parametrize("name", ["pool.onnx", "pool.onnxtxt"])
def test_writes_a_model(tmp_path, name):
    assert layer(tmp_path, DESCRIPTION.encode(), "-o", tmp_path / name).exit_code == 0
    x = np.arange(12, dtype=np.float32).reshape(1, 3, 4, 1)
    (y,) = poolsmith.session(tmp_path / name).run(None, {"input": x})
    assert y.ravel().tolist() == [2.5, 4.5, 8.5, 10.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (DESCRIPTION.replace('"pad"', '"strides"').encode(), "'strides' is given 2 times"),
        (DESCRIPTION.replace("same", "SAME").encode(), "attribute 'pad'"),
    ],
    ids=["empty", "binary", "nested", "repeated key", "refused"],
)
def test_bad_file_is_named_and_the_output_kept(tmp_path, content, cause):
    output = tmp_path / "pool.onnx"
    output.write_text("earlier")
    result = layer(tmp_path, content, "-o", output)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "pool.json" in result.stderr
    assert cause in result.stderr
    assert output.read_text() == "earlier"


def test_missing_file(tmp_path):
    result = CliRunner().invoke(app, ["layer", str(tmp_path / "absent.json")])
    assert result.exit_code == 2
    assert "cannot read" in result.stderr
