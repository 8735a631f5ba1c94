"""onnxruntime sessions, with our library and our errors."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from poolsmith.errors import PoolsmithError
from poolsmith.graph import ModelSource, label_of, load_model
from poolsmith.graph.external import make_relative
from poolsmith.graph.protos import serialize
from poolsmith.runtime.library import get_library_path
from poolsmith.specs import Array

Feed = Mapping[str, Array]

_FATAL_ONLY = 4
# The status code, and the source line and C++ signature that onnxruntime puts before its message.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|/\S+\.(?:cc|h):\d+ [^(]*\([^)]*\)(?: const)? (?:\[with [^\]]*\] )?"
)


class RuntimeFailure(PoolsmithError):  # noqa: N818
    """onnxruntime refused to load or to run a model."""


def session(
    model: ModelSource, *, threads: int | None = None, options: ort.SessionOptions | None = None
) -> ort.InferenceSession:
    """A plain onnxruntime session on the CPU, with the operator library registered.

    `threads` defaults to onnxruntime's own choice. `options` may hold any other setting.
    """
    options = options or ort.SessionOptions()
    if threads is not None:
        options.intra_op_num_threads = threads
    _register(options, get_library_path())
    graph = load_model(model)
    with explained(f"load {label_of(model)}"):
        return _create(graph, options)


def open_session(
    model: ir.Model,
    *,
    library: bool = True,
    threads: int = 1,
    optimize: bool = True,
    extra_libraries: Sequence[str | os.PathLike[str]] = (),
    options: ort.SessionOptions | None = None,
) -> ort.InferenceSession:
    """A quiet session for our own measurements and checks. Run it with `run`."""
    options = options or ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    # Otherwise an idle session's threads spin on the cores that the next session needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for path in [*([get_library_path()] if library else []), *extra_libraries]:
        _register(options, path)
    with explained("load the model"):
        return _create(model, options)


def run(
    opened: ort.InferenceSession, feed: Feed, outputs: Sequence[str] | None = None
) -> list[Any]:
    with explained("run the model"):
        results: list[Any] = opened.run(outputs, dict(feed))
    return results


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns onnxruntime's errors, which share no base class, into a `RuntimeFailure`."""
    try:
        yield
    except PoolsmithError:
        raise
    except Exception as error:
        cause = _NOISE.sub("", str(error)).strip()
        raise RuntimeFailure(f"onnxruntime {ort.__version__} cannot {action}: {cause}") from error


def _register(options: ort.SessionOptions, path: str | os.PathLike[str]) -> None:
    with explained(f"load the library {path}"):
        options.register_custom_ops_library(os.fspath(path))


def _create(model: ir.Model, options: ort.SessionOptions) -> ort.InferenceSession:
    proto = serialize(model)
    if folder := make_relative(proto):
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(folder))
    return ort.InferenceSession(
        proto.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
    )
