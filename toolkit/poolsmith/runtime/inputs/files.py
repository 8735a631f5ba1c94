"""Arrays as users keep them: in .npz, .npy, JSON and .pb files, and in folders of those."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.lib.npyio import NpzFile

from poolsmith.errors import PoolsmithError
from poolsmith.specs import Array

InputSource = str | os.PathLike[str] | Mapping[str, Any] | Array
"""A file, a folder of samples, a mapping from names to arrays, or a lone array."""
Sources = InputSource | Sequence[InputSource] | None

Arrays = Mapping[str, Any] | Sequence[Any]
"""By name, or else in the model's order."""

_FORMATS = {
    ".npz": "an .npz file of plain arrays, as numpy.savez writes",
    ".npy": "an .npy file of one plain array, as numpy.save writes",
    ".json": "JSON",
    ".pb": "an ONNX TensorProto",
}
_UNREADABLE = (
    *(ValueError, TypeError, KeyError, EOFError, MemoryError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, DecodeError),
)


@dataclass(frozen=True)
class Stored:
    """The arrays of one sample, which are read only when they are needed."""

    label: str
    files: tuple[Path, ...] = ()
    arrays: Arrays = field(default=(), repr=False)
    key: str | None = None
    """Its name in the folder that it was found in."""

    def read(self) -> Arrays:
        if not self.files:
            return self.arrays
        if self.files[0].suffix.lower() != ".pb":
            return _read(self.files[0])
        names, arrays = zip(*map(_read_tensor, self.files), strict=True)
        named = all(names) and len(set(names)) == len(names)
        return dict(zip(names, arrays, strict=True)) if named else arrays

    @property
    def is_test_data_set(self) -> bool:
        """Whether it is a folder of the model zoo, where the order of the files is binding."""
        return bool(self.files) and Path(self.label) == self.files[0].parent


def stored_samples(sources: Sources, side: str = "input") -> list[Stored]:
    """Every sample of `sources`. Of a model-zoo folder, `side` is "input" or "output"."""
    if sources is None:
        return []
    listed = (
        sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    )
    found: list[Stored] = []
    for number, source in enumerate(listed, start=1):
        if not isinstance(source, str | os.PathLike):
            arrays = source if isinstance(source, Mapping | tuple) else [source]
            found.append(Stored(f"supplied sample {number}", arrays=arrays))
        elif Path(source).is_dir():
            found += _in_folder(Path(source), side)
        else:
            found.append(Stored(os.fspath(source), (Path(source),)))
    if not found:
        raise PoolsmithError(f"the list of {side}s holds no samples")
    return found


def input_files(sources: Sources, side: str = "input") -> list[Path]:
    """Every file that is read for `sources`, and the outputs that a model-zoo folder brings."""
    samples = stored_samples(sources, side)
    return [file for sample in (*samples, *recorded_with(samples)) for file in sample.files]


def recorded_with(samples: Sequence[Stored]) -> list[Stored]:
    """The outputs of those samples that are model-zoo folders."""
    folders = (Path(sample.label) for sample in samples if sample.is_test_data_set)
    return [found for folder in folders if (found := _test_data_set(folder, "output"))]


def _in_folder(folder: Path, side: str) -> list[Stored]:
    if whole := _test_data_set(folder, side):
        return [whole]
    entries = _entries(folder)
    sets = [found for entry in entries if entry.is_dir() and (found := _test_data_set(entry, side))]
    files = [entry for entry in entries if entry.suffix.lower() in _FORMATS and entry.is_file()]
    if not sets and not files:
        raise PoolsmithError(
            f"{folder} holds no samples: no {', '.join(_FORMATS)} file, "
            f"and no test_data_set_N/{side}_0.pb"
        )
    return sets or [Stored(str(file), (file,), key=file.stem) for file in files]


def _test_data_set(folder: Path, side: str) -> Stored | None:
    files = tuple(file for file in _entries(folder) if re.fullmatch(rf"{side}_\d+\.pb", file.name))
    return Stored(str(folder), files, key=folder.name) if files else None


def _entries(folder: Path) -> list[Path]:
    """With 2 before 10, and without hidden files."""

    def natural(entry: Path) -> list[str | int]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", entry.name)]

    with _reading(folder):
        return sorted((e for e in folder.iterdir() if not e.name.startswith(".")), key=natural)


def _read(path: Path) -> Arrays:
    with _reading(path), path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return [np.lib.format.read_array(file, allow_pickle=False)]
        if path.suffix.lower() == ".json":
            document = json.load(file)
            return document if isinstance(document, dict) else [document]
        with NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)


def _read_tensor(path: Path) -> tuple[str, Array]:
    with _reading(path):
        tensor = onnx.TensorProto.FromString(path.read_bytes())
        if tensor.data_location == tensor.EXTERNAL:
            raise ValueError("its data is in another file")
        return tensor.name, onnx.numpy_helper.to_array(tensor)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PoolsmithError(f"cannot read {path}: {error.strerror or error}") from error
    except _UNREADABLE as error:
        kind = _FORMATS.get(path.suffix.lower(), _FORMATS[".npz"])
        raise PoolsmithError(f"{path} is not {kind}: {error}") from error
