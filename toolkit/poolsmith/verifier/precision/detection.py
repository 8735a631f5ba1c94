"""Which precision a copy, or a part of it, was converted to."""

from collections.abc import Iterable

import onnx_ir as ir

from poolsmith.graph import all_nodes
from poolsmith.verifier.quantized import is_quantized
from poolsmith.verifier.result import Precision

FLOAT_TYPES = {Precision.FLOAT16: ir.DataType.FLOAT16, Precision.BFLOAT16: ir.DataType.BFLOAT16}


def lower_precision(a: ir.Model, b: ir.Model) -> Precision | None:
    """The coarsest precision that B works in and A does not."""
    added = precisions_in(all_nodes(b)) - precisions_in(all_nodes(a))
    return next((precision for precision in reversed(Precision) if precision in added), None)


def precisions_in(nodes: Iterable[ir.Node]) -> set[Precision]:
    found = set()
    for node in nodes:
        types = {value.dtype for value in (*node.inputs, *node.outputs) if value is not None}
        if node.op_type == "Cast":
            types.add(node.attributes["to"].value)
        found |= {precision for precision, dtype in FLOAT_TYPES.items() if dtype in types}
        if is_quantized(node):
            found.add(Precision.INT8)
    return found
