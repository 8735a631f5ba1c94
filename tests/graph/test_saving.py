import errno
import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest

from poolsmith import PoolsmithError
from poolsmith.graph import load_model, require_writable, save_model, to_proto, write_atomically
from poolsmith.graph.atomic import replacing
from tests.graph.builders import computes_like_weighted_model, save_external, weighted_model


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX", "m.onnxtxt", "m.textproto", "m.json"])
def test_each_format_reads_back(tmp_path, name):
    save_model(load_model(weighted_model()), tmp_path / name)
    assert computes_like_weighted_model(to_proto(load_model(tmp_path / name)))


def test_text_that_would_lose_weights_is_not_written(tmp_path):
    model = weighted_model()
    packed = onnx.helper.make_tensor(
        "packed", onnx.TensorProto.INT4, [2], np.int8(0).tobytes(), True
    )
    model.graph.initializer.append(packed)
    with pytest.raises(PoolsmithError, match="cannot hold this model"):
        save_model(load_model(model), tmp_path / "m.onnxtxt")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), PoolsmithError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
@pytest.mark.parametrize("files_completed", [0, 1])
def test_a_failure_leaves_the_old_files(tmp_path, monkeypatch, failure, raised, files_completed):
    model = load_model(save_external(tmp_path / "in/m.onnx"))
    old = {tmp_path / "m.onnx": b"model", tmp_path / "m.onnx.data": b"data"}
    for path, content in old.items():
        path.write_bytes(content)
    completed = []

    def fsync(descriptor):
        if len(completed) == files_completed:
            raise failure
        completed.append(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(raised):
        save_model(model, tmp_path / "m.onnx")
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == old


def test_files_are_closed_before_they_are_renamed(tmp_path, monkeypatch):
    """Windows requires it."""
    closed = []
    monkeypatch.setattr(Path, "replace", lambda *_: closed.append(all(f.closed for f in files)))
    with replacing(tmp_path / "a", tmp_path / "b") as files:
        pass
    assert closed == [True, True]


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (tmp_path / "f").touch(0o600)
    write_atomically(tmp_path / "f", "é")
    assert (tmp_path / "f").read_bytes() == "é".encode()
    assert stat.S_IMODE((tmp_path / "f").stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data"])
def test_a_read_only_output_is_refused(tmp_path, name):
    model = load_model(save_external(tmp_path / "in/m.onnx"))
    save_model(model, tmp_path / "m.onnx")
    (tmp_path / name).chmod(0o444)
    before = (tmp_path / "m.onnx").stat()
    with pytest.raises(PoolsmithError, match=f"{name}: it is read-only"):
        save_model(model, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_ino == before.st_ino


def test_a_link_to_an_open_stream_is_refused_even_if_that_is_a_file(tmp_path):
    with (tmp_path / "log").open("w") as log:
        (tmp_path / "stream").symlink_to(f"/dev/fd/{log.fileno()}")
        (tmp_path / "m.onnx").symlink_to("stream")
        with pytest.raises(PoolsmithError, match="an open stream"):
            write_atomically(tmp_path / "m.onnx", b"model")
    assert (tmp_path / "m.onnx").is_symlink()


def test_only_a_file_in_a_folder_is_writable(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, cause in [
        (tmp_path / "absent/m.onnx", "there is no folder"),
        (tmp_path / "pipe/m.onnx", "Not a directory"),
        (tmp_path / "pipe", "not a file"),
        (tmp_path, "not a file"),
    ]:
        with pytest.raises(PoolsmithError, match=cause):
            require_writable(path)
    require_writable(tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["pipe"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root writes to any folder")
def test_a_read_only_folder_is_refused(tmp_path):
    tmp_path.chmod(0o500)
    with pytest.raises(PoolsmithError, match="Permission denied"):
        write_atomically(tmp_path / "m.onnx", b"")
