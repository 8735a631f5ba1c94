"""The file formats of a model, which go by extension."""

import warnings
from pathlib import Path

import onnx
from google.protobuf import json_format, message, text_format  # type: ignore[import-untyped]

from poolsmith.errors import PoolsmithError
from poolsmith.graph.carried import has_unknown_fields
from poolsmith.graph.external import refuse_lfs_pointer
from poolsmith.graph.protos import sparse_parts_in
from poolsmith.graph.validation import TOO_DEEP

BINARY = "protobuf"
MAX_FILE_BYTES = 2**31 - 1
"""Protobuf's own limit. Larger models keep their weights as external data."""

_PARSE_ERRORS = (
    message.DecodeError,
    text_format.ParseError,
    json_format.ParseError,
    onnx.parser.ParseError,
    RuntimeError,
    ValueError,
    IndexError,
)
_LONGEST_DETAIL = 300


def format_of(path: Path) -> str:
    registry = onnx.serialization.registry
    return registry.get_format_from_file_extension(path.suffix.lower()) or BINARY


def decode(content: bytes, file_format: str) -> onnx.ModelProto:
    _refuse_other_files(content)
    serializer = onnx.serialization.registry.get(file_format)
    try:
        with warnings.catch_warnings(action="ignore"):  # onnx calls .onnxtxt experimental.
            source = content if file_format == BINARY else content.decode("utf-8-sig")
            return serializer.deserialize_proto(source, onnx.ModelProto())
    except _PARSE_ERRORS as error:
        if "depth" in str(error).lower():
            raise PoolsmithError(TOO_DEEP) from error
        if file_format == BINARY:
            raise PoolsmithError("the file is truncated, corrupt or not an ONNX model") from error
        cause = error.args[0]
        detail = cause.decode(errors="replace") if isinstance(cause, bytes) else str(error)
        problem = f"the file is not valid {file_format}: {detail[:_LONGEST_DETAIL]}"
        raise PoolsmithError(problem) from error


def encode(model: onnx.ModelProto, file_format: str) -> bytes:
    if file_format != BINARY and has_unknown_fields(model):
        raise PoolsmithError("text cannot hold the model's fields of a later ONNX: write .onnx")
    content: bytes = onnx.serialization.registry.get(file_format).serialize_proto(model)
    if file_format == "onnxtxt":
        _require_readable(content, model)
    return content


def _require_readable(text: bytes, model: onnx.ModelProto) -> None:
    """ONNX prints "..." for 4-bit weights, and nothing at all for sparse ones or these fields."""
    refusal = PoolsmithError("the .onnxtxt syntax cannot hold this model: write .onnx")
    unprinted = model.training_info or model.configuration or model.graph.quantization_annotation
    if unprinted or any(True for _ in sparse_parts_in(model)):
        raise refusal
    try:
        decode(text, "onnxtxt")
    except PoolsmithError as error:
        raise refusal from error


def _refuse_other_files(content: bytes) -> None:
    if not content:
        raise PoolsmithError("the file is empty")
    refuse_lfs_pointer(content, "the file")
    if content[4:8] == b"ORTM":
        raise PoolsmithError("the file is in onnxruntime's .ort format: use its .onnx source")
    if content.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise PoolsmithError(
            "the file is a zip archive or a pickle, such as a PyTorch checkpoint, "
            "not an ONNX model: export it with torch.onnx.export"
        )
