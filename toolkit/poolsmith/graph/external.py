"""Tensors stored outside the model's file.

In a loaded model every location is an absolute path that has been checked, so a graph can be
copied, run or saved elsewhere without carrying its folder along.
"""

import os
from pathlib import Path
from typing import BinaryIO

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.protos import tensors_in

SMALL_TENSOR_BYTES = 1024
"""Tensors up to this size stay inline: onnxruntime cannot read axes or shapes from outside."""

_ALIGNMENT = 64
_LFS_POINTER = b"version https://git-lfs"


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in tensors_in(model) if tensor.data_location == tensor.EXTERNAL]


def location_of(tensor: onnx.TensorProto) -> Path:
    return Path(
        next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    )


def set_location(tensor: onnx.TensorProto, location: Path | str) -> None:
    for entry in tensor.external_data:
        if entry.key == "location":
            entry.value = str(location)


def files_of(model: onnx.ModelProto, folder: Path) -> set[Path]:
    locations = {location_of(tensor) for tensor in external_tensors(model)}
    return {Path(os.path.realpath(folder / location)) for location in locations}


def refuse_lfs_pointer(content: bytes, subject: str) -> None:
    if content.startswith(_LFS_POINTER):
        raise PoolsmithError(f"{subject} is a Git LFS pointer: fetch the data with `git lfs pull`")


def anchor(model: onnx.ModelProto, model_file: Path | None) -> None:
    """Checks each external tensor, and inlines it or makes its location absolute."""
    files: dict[Path, Path] = {}
    for tensor in external_tensors(model):
        location = location_of(tensor)
        if location not in files:
            files[location] = _data_file(location, model_file)
        set_location(tensor, files[location])
        stored = _stored(tensor)
        end = (stored.offset or 0) + stored.nbytes
        if end > (size := files[location].stat().st_size):
            raise PoolsmithError(
                f"its external data file '{location}' is truncated: it has {size} bytes, "
                f"and tensor '{tensor.name}' ends at byte {end}"
            )
        if stored.nbytes <= SMALL_TENSOR_BYTES:
            inline(tensor)


def inline(tensor: onnx.TensorProto) -> None:
    tensor.raw_data = _stored(tensor).tobytes()
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def append_to(file: BinaryIO, location: str, tensor: onnx.TensorProto) -> None:
    """Streams the tensor's bytes to the end of `file`, and points the tensor at them."""
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    _stored(tensor).tofile(file)
    tensor.ClearField("external_data")
    entries = {"location": location, "offset": offset, "length": file.tell() - offset}
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def make_relative(model: onnx.ModelProto) -> Path | None:
    """Makes every location relative to one folder, which is returned if there is any."""
    tensors = external_tensors(model)
    if not tensors:
        return None
    folder = Path(os.path.commonpath({location_of(tensor).parent for tensor in tensors}))
    for tensor in tensors:
        set_location(tensor, location_of(tensor).relative_to(folder))
    return folder


def _stored(tensor: onnx.TensorProto) -> ir.ExternalTensor:
    stored = ir.serde.deserialize_tensor(tensor)
    assert isinstance(stored, ir.ExternalTensor)
    return stored


def _data_file(location: Path, model_file: Path | None) -> Path:
    folder = model_file.parent if model_file else Path()
    file = (folder / location).resolve()
    # In the Hugging Face cache, the model and its data are both links into one folder of blobs.
    homes = [folder.resolve(), *([model_file.resolve().parent] if model_file else [])]
    if location.is_absolute() or not any(file.is_relative_to(home) for home in homes):
        raise PoolsmithError(f"its external data '{location}' points outside the model's folder")
    if not file.is_file():
        raise PoolsmithError(f"its external data file '{folder / location}' is missing")
    with file.open("rb") as data:
        refuse_lfs_pointer(data.read(len(_LFS_POINTER)), f"its external data file '{location}'")
    return file
