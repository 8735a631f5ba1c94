"""Types that onnx-ir cannot hold, such as maps. In a loaded model they are opaque types."""

from collections.abc import Iterable

import onnx
import onnx_ir as ir
from google.protobuf import text_format  # type: ignore[import-untyped]

_DOMAIN = "poolsmith.type"


def wrap_types(infos: Iterable[onnx.ValueInfoProto]) -> None:
    for info in infos:
        if not _fits(info.type):
            info.type.CopyFrom(ir.serde.serialize_type(_opaque(info.type)))


def unwrap_types(infos: Iterable[onnx.ValueInfoProto]) -> None:
    for info in infos:
        if info.type.HasField("opaque_type") and info.type.opaque_type.domain == _DOMAIN:
            info.type.CopyFrom(text_format.Parse(info.type.opaque_type.name, onnx.TypeProto()))


def deserialize_type(proto: onnx.TypeProto) -> tuple[ir.TypeProtocol | None, ir.Shape | None]:
    if not _fits(proto):
        return _opaque(proto), None
    return (
        ir.serde.deserialize_type_proto_for_type(proto),
        ir.serde.deserialize_type_proto_for_shape(proto),
    )


def _opaque(proto: onnx.TypeProto) -> ir.OpaqueType:
    return ir.OpaqueType(_DOMAIN, text_format.MessageToString(proto, as_one_line=True))


def _fits(proto: onnx.TypeProto, *, nested: bool = False) -> bool:
    match kind := proto.WhichOneof("value"):
        case "sequence_type" | "optional_type":
            return _fits(getattr(proto, kind).elem_type, nested=True)
        case "tensor_type":
            return not nested or proto.tensor_type.HasField("elem_type")
        case None:
            return not nested
    return not proto.HasField("map_type")
