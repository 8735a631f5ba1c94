"""The operators that stand in for one stock node, with its attributes."""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir import DataType

from poolsmith.operators.definition import (
    AVERAGE_ATTRIBUTES,
    BOOL,
    BYTES,
    FLOATS,
    INTEGERS,
    WINDOW_ATTRIBUTES,
    Body,
    Operator,
)
from poolsmith.operators.windows import native_pool_spec, native_spec
from poolsmith.specs import Array, PoolKind, evaluate, max_indices
from poolsmith.specs.onnx import REDUCTIONS, Attributes


def _stand_in(op_type: str, types: frozenset[DataType], *attributes: str) -> Operator:
    return Operator(
        op_type,
        types,
        attributes,
        body=lambda body, x: body.stock(op_type, x),
        reference=lambda attributes, x: evaluate(native_spec(op_type, attributes, x.shape), x),
    )


def _reduction(op_type: str) -> Operator:
    ordered_only = BYTES | BOOL if op_type in ("ReduceMax", "ReduceMin") else frozenset()
    types = FLOATS | INTEGERS | ordered_only
    return _stand_in(op_type, types, "axes", "keepdims", "noop_with_empty_axes")


def _indices_body(body: Body, x: ir.Value) -> Sequence[ir.Value]:
    return body.add(ir.node("MaxPool", [x], body.inherited("MaxPool"), num_outputs=2)).outputs


def _indices_reference(attributes: Attributes, x: Array) -> tuple[Array, Array]:
    spec = native_pool_spec(PoolKind.MAX, attributes, x.shape)
    column_major = bool(attributes.get("storage_order"))
    return evaluate(spec, x), max_indices(spec, x, column_major=column_major)


PLAIN_OPERATORS = {
    operator.name: operator
    for operator in (
        _stand_in("MaxPool", FLOATS | BYTES, *WINDOW_ATTRIBUTES),
        _stand_in("AveragePool", FLOATS, *AVERAGE_ATTRIBUTES),
        _stand_in("LpPool", FLOATS, *WINDOW_ATTRIBUTES, "p"),
        _stand_in("GlobalMaxPool", FLOATS),
        _stand_in("GlobalAveragePool", FLOATS),
        _stand_in("GlobalLpPool", FLOATS, "p"),
        *map(_reduction, REDUCTIONS),
        # A name of its own: a body that had the second output would be slow for every MaxPool.
        Operator(
            "MaxPoolWithIndices",
            FLOATS | BYTES,
            (*WINDOW_ATTRIBUTES, "storage_order"),
            _indices_body,
            _indices_reference,
            outputs=("y", "indices"),
        ),
    )
}
