"""Which precision a copy was converted to."""

import onnx_ir as ir

from poolsmith.graph import all_nodes
from poolsmith.verifier.precision_result import Precision

_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantize", "QLinear", "MatMulInteger")
_FLOATS = {ir.DataType.BFLOAT16: Precision.BFLOAT16, ir.DataType.FLOAT16: Precision.FLOAT16}


def lower_precision(a: ir.Model, b: ir.Model) -> Precision | None:
    """The coarsest precision that B works in and A does not."""
    added = _precisions(b) - _precisions(a)
    return next((precision for precision in reversed(Precision) if precision in added), None)


def _precisions(model: ir.Model) -> set[Precision]:
    nodes = list(all_nodes(model))
    types = {value.dtype for node in nodes for value in node.inputs if value is not None}
    types |= {ir.DataType(n.attributes.get_int("to") or 0) for n in nodes if _is_plain_cast(n)}
    found = {precision for dtype, precision in _FLOATS.items() if dtype in types}
    if any(node.op_type.startswith(_QUANTIZING) for node in nodes):
        found.add(Precision.INT8)
    return found


def _is_plain_cast(node: ir.Node) -> bool:
    return node.op_type == "Cast" and "to" in node.attributes and not node.attributes["to"].is_ref()
