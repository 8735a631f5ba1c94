import gc
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest

import poolsmith
from poolsmith import PoolsmithError
from poolsmith.graph import load_model, to_proto
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.single_node import kernel_name, operator_model, run_operator
from tests.graph.builders import parse, weighted_model

X = np.random.default_rng(0).standard_normal((4, 16, 64, 64), np.float32)
WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2]}


def max_pooled(x):
    return x.reshape(4, 16, 32, 2, 32, 2).max((3, 5))


def kernel_only():
    """With no body, a result can only have come from the library."""
    return to_proto(operator_model("MaxPool", WINDOW, X))


@pytest.mark.parametrize("threads", [1, 3])
def test_one_session_serves_eight_threads_at_once(threads):
    session = poolsmith.session(kernel_only(), threads=threads)

    def is_right(shift):
        x = np.roll(X, shift)
        expected = max_pooled(x)
        return all(np.array_equal(session.run(None, {"x": x})[0], expected) for _ in range(25))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(8)))


def test_registering_the_library_twice_is_harmless():
    options = ort.SessionOptions()
    options.register_custom_ops_library(poolsmith.get_library_path())
    for _ in range(2):
        (y,) = poolsmith.session(kernel_only(), options=options).run(None, {"x": X})
        assert np.array_equal(y, max_pooled(X))


@pytest.mark.parametrize("native", [True, False])
def test_an_operator_runs_alone(native):
    assert np.array_equal(run_operator("MaxPool", WINDOW, X, native=native)[0], max_pooled(X))


def test_a_kernel_is_named_with_its_instruction_set(monkeypatch):
    monkeypatch.setenv("POOLSMITH_ISA", "baseline")
    name = kernel_name("MaxPool", WINDOW, [(ir.DataType.FLOAT, X.shape)])
    assert re.fullmatch(r"(baseline|sse2|neon)/\w+", name)


def test_onnxruntime_failures_become_ours():
    with pytest.raises(PoolsmithError, match=r"cannot load .*Thing"):
        poolsmith.session(parse("g (float[1] x) => (float[1] y) { y = other.Thing(x) }"))
    opened = open_session(load_model(kernel_only()))
    with pytest.raises(PoolsmithError, match=r"cannot run .*rank"):
        run(opened, {"x": X[0]})


DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def save_scaled(path, scale, size_threshold=1024):
    """A model with external weights, whose every output on `ones` is `scale`."""
    model = weighted_model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.initializer[1].raw_data = np.full((32, 32), scale / 32, np.float32).tobytes()
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="w", size_threshold=size_threshold)
    return path


def scale_of(opened):
    return opened.run(None, {"x": np.ones((2, 8, 32), np.float32)})[0].mean()


@pytest.mark.parametrize("form", ["file", "external axes", "text", "proto", "link"])
def test_shared_options_keep_their_settings_and_no_weights(form, tmp_path, monkeypatch, capfd):
    first = save_scaled(tmp_path / "first/m.onnx", 1, 0 if form == "external axes" else 1024)
    second = save_scaled(tmp_path / "second/m.onnx", 2)
    monkeypatch.chdir(first.parent)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if form == "proto":
        first = onnx.load(first, load_external_data=False)
    elif form == "text":
        proto, first = onnx.load(first, load_external_data=False), first.with_suffix(".json")
        onnx.save(proto, first)
    elif form == "link":
        for name in ("m.onnx", "w"):
            (tmp_path / name).symlink_to(first.with_name(name))
        first = tmp_path / "m.onnx"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")

    opened = poolsmith.session(first, options=options)
    assert opened.get_inputs()[0].shape[0] == 2
    applied = opened.get_session_options()
    assert applied.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError):
        options.get_session_config_entry(DATA_FOLDER)
    assert scale_of(ort.InferenceSession(second, options)) == 2
    assert scale_of(poolsmith.session(second, options=options)) == 2
    assert scale_of(opened) == 1
    assert not capfd.readouterr().err

    del opened, applied
    gc.collect()
    assert not list(tmp_path.glob("poolsmith-*"))


def test_the_callers_own_data_folder_applies(tmp_path):
    first, second = (save_scaled(tmp_path / f"{scale}/m.onnx", scale) for scale in (1, 2))
    options = ort.SessionOptions()
    options.add_session_config_entry(DATA_FOLDER, str(second.parent))
    assert scale_of(poolsmith.session(first, options=options)) == 2
    assert options.get_session_config_entry(DATA_FOLDER) == str(second.parent)


def test_weights_are_not_taken_from_the_working_directory(tmp_path, monkeypatch):
    first, second = (save_scaled(tmp_path / f"{scale}/m.onnx", scale) for scale in (1, 2))
    monkeypatch.chdir(second.parent)
    assert scale_of(poolsmith.session(first)) == scale_of(open_session(load_model(first))) == 1


def test_an_unavailable_provider_is_an_error():
    with pytest.raises(PoolsmithError, match=r"'Abacus' is not available.*CPUExecutionProvider"):
        open_session(load_model(kernel_only()), provider="Abacus")


def test_a_provider_that_does_not_start_is_an_error(monkeypatch):
    create = ort.InferenceSession
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["Abacus"])
    monkeypatch.setattr(ort, "InferenceSession", lambda *given, **_: create(*given))
    with pytest.raises(PoolsmithError, match="Abacus is installed, but could not be started"):
        open_session(load_model(kernel_only()), provider="Abacus")


@pytest.mark.parametrize(
    ("platform", "name"), [("win32", "poolsmith.dll"), ("darwin", "libpoolsmith.dylib")]
)
def test_the_library_goes_by_its_systems_name(platform, name, tmp_path, monkeypatch):
    monkeypatch.setattr("poolsmith.runtime.library.files", lambda _: tmp_path)
    monkeypatch.setattr(sys, "platform", platform)
    assert not has_library()
    with pytest.raises(PoolsmithError, match=f"{name} is missing"):
        poolsmith.get_library_path()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / name).touch()
    assert poolsmith.get_library_path() == str(tmp_path / "lib" / name)
