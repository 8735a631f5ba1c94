"""The user's own inputs, checked against the model."""

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx_ir as ir
from numpy.lib.npyio import NpzFile

from poolsmith.errors import PoolsmithError
from poolsmith.graph import required_inputs
from poolsmith.runtime.inputs.declared import (
    Declared,
    Feeds,
    declare,
    quoted,
    require_known,
    shape_text,
)
from poolsmith.specs import Array

InputSource = str | os.PathLike[str] | Feeds
"""An .npz file or a mapping, with one array for each input."""

_UNREADABLE = (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read_feeds(source: InputSource, model: ir.Model, origin: str) -> Feeds:
    """The arrays of `source`, which messages call `origin`."""
    arrays = _read_npz(source) if isinstance(source, str | os.PathLike) else source
    inputs = {str(value.name): value for value in model.graph.inputs}
    required = [str(value.name) for value in required_inputs(model)]
    require_known((name for name in arrays if name not in inputs), required, origin)
    if missing := [name for name in required if name not in arrays]:
        raise PoolsmithError(f"{origin}: no array for input {quoted(missing)}")
    return {
        name: _checked(np.asarray(array), declare(inputs[name]), origin)
        for name, array in arrays.items()
    }


def _read_npz(path: str | os.PathLike[str]) -> Feeds:
    try:
        with Path(path).open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise PoolsmithError(f"cannot read {path}: {error.strerror or error}") from error
    except _UNREADABLE as error:
        raise PoolsmithError(
            f"{path} is not an .npz file of plain arrays, as numpy.savez writes: {error}"
        ) from error


def _checked(array: Array, declared: Declared, origin: str) -> Array:
    if not declared.allows(array.shape):
        raise PoolsmithError(
            f"{origin}: '{declared.name}' has shape {shape_text(array.shape)}, "
            f"but the model takes {shape_text(declared.shape or ())}"
        )
    if declared.dtype is ir.DataType.STRING and array.dtype.kind in "UO":
        return array
    expected = declared.dtype.numpy()
    if array.dtype.newbyteorder("=") != expected:
        raise PoolsmithError(
            f"{origin}: '{declared.name}' is {array.dtype.name}, "
            f"but the model takes {expected.name}"
        )
    # onnxruntime would read another byte order as if it were the machine's own.
    return np.asarray(array, expected, order="C")
