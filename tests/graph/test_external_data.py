import shutil

import numpy as np
import onnx
import pytest

from poolsmith import PoolsmithError
from poolsmith.graph import load_model, save_model, to_proto
from poolsmith.graph.external import external_tensors, set_location
from poolsmith.runtime.sessions import open_session, run
from tests.graph.builders import computes_like_weighted_model, save_external, weighted_model


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def point_at(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in external_tensors(model):
        set_location(tensor, location)
    path.write_bytes(model.SerializeToString())


@pytest.fixture
def cached(tmp_path):
    """A model as the Hugging Face cache holds it: links from a snapshot into a folder of blobs."""
    save_external(tmp_path / "blobs/1a", "model.onnx_data")
    (tmp_path / "blobs/model.onnx_data").rename(tmp_path / "blobs/2b")
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2b")
    return snapshot / "model.onnx"


@pytest.mark.parametrize("one_file", [True, False])
def test_the_output_folder_stands_alone_and_can_move(tmp_path, one_file):
    source = save_external(tmp_path / "in é/m.onnx", all_tensors_to_one_file=one_file)
    (tmp_path / "out").mkdir()
    save_model(load_model(source), tmp_path / "out/n ü.onnx")
    shutil.rmtree(source.parent)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert names_in(moved) == ["n ü.onnx", "n ü.onnx.data"]
    assert computes_like_weighted_model(moved / "n ü.onnx")


@pytest.mark.parametrize("location", ["weights.bin", "m.onnx.data"])
def test_saving_in_place_is_safe(tmp_path, location):
    path = save_external(tmp_path / "m.onnx", location)
    for _ in range(2):
        save_model(load_model(path), path)
        assert computes_like_weighted_model(path)


def test_the_data_of_a_renamed_source_is_not_overwritten(tmp_path):
    source = save_external(tmp_path / "m.onnx", all_tensors_to_one_file=False)
    (tmp_path / "weights").rename(tmp_path / "out.onnx.data")
    model = onnx.load(source, load_external_data=False)
    set_location(model.graph.initializer[1], "out.onnx.data")
    model.graph.initializer.append(model.graph.initializer[1])
    model.graph.initializer[2].name = "spare"
    set_location(model.graph.initializer[2], "spare.bin")
    (tmp_path / "spare.bin").write_bytes(bytes(4096))
    source.write_bytes(model.SerializeToString())
    before = (tmp_path / "out.onnx.data").read_bytes()
    save_model(load_model(source), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_bytes() == before
    assert computes_like_weighted_model(tmp_path / "out.onnx")


@pytest.mark.parametrize("old_output", [None, b"", b"not a model", "inline"])
def test_the_data_of_another_model_is_not_replaced(tmp_path, old_output):
    other = save_external(tmp_path / "other.onnx", "out.onnx.data")
    before, output = (tmp_path / "out.onnx.data").read_bytes(), tmp_path / "out.onnx"
    if old_output is not None:
        inline = old_output == "inline"
        output.write_bytes(weighted_model().SerializeToString() if inline else old_output)
    model = load_model(save_external(tmp_path / "in/m.onnx"))
    for _ in range(2):
        save_model(model, output)
        assert (tmp_path / "out.onnx.data").read_bytes() == before
        assert computes_like_weighted_model(output)
    assert names_in(tmp_path) == ["in", other.name, "out.onnx", "out.onnx.1.data", "out.onnx.data"]
    save_model(load_model(output), output)
    assert not (tmp_path / "out.onnx.2.data").exists()


@pytest.mark.parametrize("copy", [None, "kept.onnx", "out.onnx.bak"])
def test_the_old_output_s_data_is_replaced_unless_a_copy_reads_it_too(tmp_path, copy):
    output = save_external(tmp_path / "out.onnx", "out.onnx.data")
    before = (tmp_path / "out.onnx.data").read_bytes()
    if copy:
        shutil.copy(output, tmp_path / copy)
    save_model(load_model(save_external(tmp_path / "in/m.onnx")), output)
    assert computes_like_weighted_model(output)
    assert ((tmp_path / "out.onnx.data").read_bytes() == before) == bool(copy)
    assert (tmp_path / "out.onnx.1.data").exists() == bool(copy)


def test_the_hugging_face_cache_loads_runs_and_is_left_intact(cached, tmp_path):
    blobs = {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()}
    model = load_model(cached)
    (y,) = run(open_session(model, library=False), {"x": np.ones((2, 8, 32), np.float32)})
    assert y.any()
    for output in (tmp_path / "out.onnx", cached):
        save_model(model, output)
        assert computes_like_weighted_model(output)
    assert blobs == {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()}


def test_a_proto_or_a_text_file_holds_the_weights_itself(tmp_path):
    model = load_model(save_external(tmp_path / "in/m.onnx"))
    save_model(model, tmp_path / "m.onnxtxt")
    proto = to_proto(model)
    shutil.rmtree(tmp_path / "in")
    assert computes_like_weighted_model(proto)
    assert computes_like_weighted_model(to_proto(load_model(tmp_path / "m.onnxtxt")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "is missing"),
        (b"abc", "is truncated"),
        (b"version https://git-lfs.x", "is a Git LFS"),
    ],
)
def test_bad_data_is_refused_by_its_name(tmp_path, content, cause):
    path = save_external(tmp_path / "m.onnx")
    (tmp_path / "weights.bin").unlink()
    if content:
        (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(PoolsmithError, match=rf"m\.onnx.*weights\.bin' {cause}"):
        load_model(path)


@pytest.mark.parametrize("location", ["../weights.bin", "{root}/weights.bin", "link.bin"])
def test_data_outside_the_folder_is_refused(tmp_path, location):
    path = save_external(tmp_path / "model/m.onnx")
    (path.parent / "weights.bin").rename(tmp_path / "weights.bin")
    (path.parent / "link.bin").symlink_to(tmp_path / "weights.bin")
    point_at(path, location.format(root=tmp_path))
    with pytest.raises(PoolsmithError, match="outside the model's folder"):
        load_model(path)
