import os
from pathlib import Path

import onnx
import pytest

from poolsmith import PoolsmithError
from poolsmith.graph import require_safe_outputs
from tests.graph.builders import save_external, weighted_model

READ = ["m.onnx", "weights.bin", "x.npz", "samples/a.npz", "samples/set_0/input_0.pb"]
RUN = {"models": ["m.onnx"], "reads": ["x.npz", "samples", {"x": 1}, None]}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_external(tmp_path / "m.onnx")
    Path("samples/set_0").mkdir(parents=True)
    for name in READ[2:]:
        Path(name).touch()


@pytest.mark.parametrize("read", READ)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_lands_on_a_file_that_is_read(read, link):
    path = Path("samples/..", read)
    if link:
        link(read, path := Path("alias"))
    outputs = [{"writes": [None, path]}, {"folders": {path.parent: [path.name]}}]
    for output in outputs + [{"output": path}] * (read != "m.onnx"):
        with pytest.raises(PoolsmithError, match=r"would overwrite the (model|weights|input)"):
            require_safe_outputs(**RUN, **output)


@pytest.mark.parametrize(
    "outputs",
    [
        {"output": "out", "writes": ["./out"]},
        {"output": "out", "writes": ["out.data"]},
        {"output": "m.onnx", "writes": ["m.onnx"]},
        {"writes": ["page", "here/page"]},
        {"writes": ["new"], "folders": {"new/deeper": ["a.onnx"]}},
        {"writes": ["samples/a.onnx"], "folders": {"samples": ["a.onnx"]}},
    ],
)
def test_no_two_outputs_share_a_file(outputs):
    Path("here").symlink_to(".")
    with pytest.raises(PoolsmithError, match="would overwrite another output"):
        require_safe_outputs(**RUN, **outputs)


def test_a_data_file_counts_only_if_it_will_be_written():
    Path("out.onnx.data").touch()
    run = {"reads": ["out.onnx.data"], "output": "out.onnx"}
    require_safe_outputs(models=[weighted_model()], **run)
    with pytest.raises(PoolsmithError, match=r"cannot write out\.onnx\.data"):
        require_safe_outputs(models=["m.onnx"], **run)


def test_the_weights_of_a_proto_are_guarded():
    proto = onnx.load("m.onnx", load_external_data=False)
    with pytest.raises(PoolsmithError, match="the weights of model 'weighted'"):
        require_safe_outputs(models=[proto], output="weights.bin")


def test_a_file_cannot_become_a_folder():
    for folder in ("x.npz", "x.npz/deeper"):
        with pytest.raises(PoolsmithError, match="a file is in the way"):
            require_safe_outputs(folders={folder: ["a.onnx"]})


def test_the_model_may_be_replaced_and_the_check_writes_nothing():
    before = set(Path().rglob("*"))
    require_safe_outputs(**RUN, output="m.onnx", writes=["page"], folders={"a/b": ["a.onnx"]})
    assert set(Path().rglob("*")) == before
