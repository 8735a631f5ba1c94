"""Which precision a copy, or a part of it, was converted to."""

from collections.abc import Iterable, Iterator

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import all_nodes
from poolsmith.verifier.quantized import bits_of, is_quantized
from poolsmith.verifier.result import Precision

FLOAT_TYPES = {Precision.FLOAT16: ir.DataType.FLOAT16, Precision.BFLOAT16: ir.DataType.BFLOAT16}
_UNSUPPORTED = "--precision does not support floats of 8 bits or fewer"
_INSTEAD = "Leave it out, and hold the outputs to --min-cosine, --min-snr or --min-top1."


def precision_named(name: str) -> Precision:
    if name.lower().startswith(("float8", "fp8", "float4", "fp4")):
        raise PoolsmithError(f"{_UNSUPPORTED}. {_INSTEAD}")
    if name not in list(Precision):
        raise PoolsmithError(f"the precision is one of {', '.join(Precision)}, not '{name}'")
    return Precision(name)


def require_supported(a: ir.Model, b: ir.Model) -> None:
    if _has_tiny_floats(b) and not _has_tiny_floats(a):
        raise PoolsmithError(f"{_UNSUPPORTED}, which B uses. {_INSTEAD}")


def precision_hint(a: ir.Model, b: ir.Model) -> Iterator[str]:
    """Names the coarsest precision that B works in and A does not."""
    added = precisions_in(all_nodes(b)) - precisions_in(all_nodes(a))
    if _has_tiny_floats(b) and not _has_tiny_floats(a):
        yield "B uses floats of 8 bits or fewer. Judging their layers is not supported."
    elif found := next((each for each in reversed(Precision) if each in added), None):
        yield f"B uses {found}. If it is meant to be such a copy of A, add --precision {found}."


def precisions_in(nodes: Iterable[ir.Node]) -> set[Precision]:
    found = set()
    for node in nodes:
        found |= {precision for precision, dtype in FLOAT_TYPES.items() if dtype in _types(node)}
        if is_quantized(node):
            found.add(Precision.INT4 if bits_of(node) < 8 else Precision.INT8)
    return found


def _has_tiny_floats(model: ir.Model) -> bool:
    nodes = list(all_nodes(model))
    names = (dtype.name for node in nodes for dtype in _types(node))
    is_packed = any(node.op_type == "MatMulBnb4" for node in nodes)
    return is_packed or any(name.startswith(("FLOAT8", "FLOAT4")) for name in names)


def _types(node: ir.Node) -> set[ir.DataType]:
    types = {value.dtype for value in (*node.inputs, *node.outputs) if value is not None}
    named = (node.attributes.get_int(name) for name in ("to", "output_dtype"))
    return {ir.DataType(dtype) for dtype in (*types, *named) if dtype}
