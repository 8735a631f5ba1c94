"""Which types a model really computes in, and where it rounds to 8-bit codes."""

from collections.abc import Iterable
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.verifier.compare.tensors import RELATIVE_TOLERANCES
from poolsmith.verifier.model_under_test import GraphSlice, ModelUnderTest

MOVERS = frozenset(
    {"Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice"}
    | {"Concat", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
"""Operators that only move values."""

_OUTPUT_SCALES = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    "QLinearAdd": 6,
    "QLinearConv": 6,
    "QLinearMatMul": 6,
    "QLinearMul": 6,
    "QGemm": 7,
    "QLinearWhere": 7,
}


def output_scale_index(node: ir.Node) -> int | None:
    """Which input is the scale of the codes that the node rounds to, if it does."""
    usual = 3 if "QLinear" in node.op_type or node.op_type.startswith("Quantized") else None
    index = _OUTPUT_SCALES.get(node.op_type, usual)
    return index if index is not None and index < len(node.inputs) and node.inputs[index] else None


def is_quantized(tested: ModelUnderTest) -> bool:
    return any("Quantize" in n.op_type or output_scale_index(n) is not None for n in tested.nodes)


def coarsest(types: Iterable[ir.DataType | None]) -> ir.DataType | None:
    floats = [dtype for dtype in types if dtype in RELATIVE_TOLERANCES]
    return max(floats, key=lambda dtype: RELATIVE_TOLERANCES[dtype], default=None)


@dataclass(frozen=True)
class Arithmetic:
    """A type counts only if the model computes in it: a Cast there and back is no licence."""

    types: frozenset[ir.DataType]
    stray_casts: frozenset[ir.Node]
    """Those that round to a type in which nothing is computed."""

    @classmethod
    def of(cls, tested: ModelUnderTest) -> "Arithmetic":
        casts = [node for node in tested.model.graph if _narrows(node, tested)]
        trips = {cast: _round_trip(cast.outputs[0]) for cast in casts}
        idle = {value for values in trips.values() for value in values}
        types = frozenset(filter(None, map(tensor_type, tested.variables - idle)))
        strays = (cast for cast in casts if trips[cast] and cast.outputs[0].dtype not in types)
        return cls(types, frozenset(strays))

    def types_in(self, part: GraphSlice) -> set[ir.DataType]:
        values = (*part.inputs, *(value for node in part.nodes for value in node.outputs))
        return {dtype for value in values if (dtype := tensor_type(value)) and dtype in self.types}

    def stray_cast_in(self, part: GraphSlice) -> ir.Node | None:
        return next((node for node in part.nodes if node in self.stray_casts), None)


def tensor_type(value: ir.Value) -> ir.DataType | None:
    return value.dtype if isinstance(value.type, ir.TensorType) else None


def _narrows(node: ir.Node, tested: ModelUnderTest) -> bool:
    if node.op_type not in ("Cast", "CastLike") or node.inputs[0] not in tested.variables:
        return False
    types = [tensor_type(value) for value in (node.inputs[0], node.outputs[0]) if value]
    return types[0] in RELATIVE_TOLERANCES and coarsest(types) is types[1] is not types[0]


def _round_trip(narrow: ir.Value) -> list[ir.Value]:
    """The values that hold `narrow` until it is cast again. None do if it is put to any use."""
    values = [narrow]
    for value in values:
        users = [node for node, _ in value.uses() if node.op_type not in ("Cast", "CastLike")]
        if value.is_graph_output() or any(node.op_type not in MOVERS for node in users):
            return []
        values += (out for node in users for out in node.outputs if out not in values)
    return values
