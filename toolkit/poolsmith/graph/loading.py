"""From a file or a ModelProto to a checked graph."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import external, formats
from poolsmith.graph.protos import refusing_malformed
from poolsmith.graph.traversal import subgraphs_of
from poolsmith.graph.validation import check_connected, check_proto, check_small_tensors

ModelSource = str | os.PathLike[str] | onnx.ModelProto

MAX_FILE_BYTES = 2**31 - 1
"""Protobuf's own limit. Larger models keep their weights as external data."""

# onnx-ir warns of the faults that `check_connected` goes on to raise.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


def label_of(source: ModelSource) -> str:
    """What to call a model in a message."""
    if isinstance(source, onnx.ModelProto):
        return f"model '{source.graph.name}'"
    return os.fspath(source)


@contextmanager
def naming(source: ModelSource) -> Iterator[None]:
    """Starts the message of any failure with the model's name."""
    try:
        yield
    except PoolsmithError as error:
        raise PoolsmithError(f"{label_of(source)}: {error}") from error


def load_model(source: ModelSource) -> ir.Model:
    """A private, checked and sorted copy of the model. External weights stay on disk."""
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise PoolsmithError(
            f"a model is a path or an onnx.ModelProto, not {type(source).__name__}"
        )
    try:
        if isinstance(source, onnx.ModelProto):
            private = onnx.ModelProto()
            private.CopyFrom(source)
            return _to_graph(private, None)
        return _to_graph(_read(Path(source)), Path(source))
    except OSError as error:
        raise PoolsmithError(f"cannot read {error.filename}: {error.strerror}") from error
    except PoolsmithError as error:
        raise PoolsmithError(f"cannot load {label_of(source)}: {error}") from error


def data_files_of(source: ModelSource) -> set[Path]:
    """The files that hold the model's external tensors. Faults are left for `load_model`."""
    if isinstance(source, onnx.ModelProto):
        return external.files_of(source, Path())
    with suppress(OSError, PoolsmithError, TypeError, ValueError):
        if (path := Path(source)).is_file():  # A pipe can be read only once.
            return external.files_of(_read(path), path.parent)
    return set()


def _read(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PoolsmithError("the file is over 2 GiB, which no ONNX file can be")
    return formats.decode(path.read_bytes(), formats.format_of(path))


def _to_graph(proto: onnx.ModelProto, file: Path | None) -> ir.Model:
    with refusing_malformed():
        check_proto(proto)
        external.anchor(proto, file)
        check_small_tensors(proto)
        model = ir.serde.deserialize_model(proto)
        if not _is_in_order(model.graph, set()):
            check_connected(model)
            model.graph.sort()
    return model


def _is_in_order(graph: ir.Graph, defined: set[ir.Value | None]) -> bool:
    """Whether each value is defined before it is read. Nearly always, and far quicker to tell."""
    defined.update([None, *graph.inputs, *graph.initializers.values()])
    for node in graph:
        if not defined.issuperset(node.inputs):
            return False
        if not all(_is_in_order(subgraph, defined) for subgraph in subgraphs_of(node)):
            return False
        defined.update(node.outputs)
    return defined.issuperset(graph.outputs)
