"""The `ai.poolsmith` operators: for each, its signature, its stock body and its reference.

These definitions are the stored format. custom_ops/ort/registry.cc lists the same operators.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.graph.native_names import REGION_SLOTS, written_name
from poolsmith.graph.traversal import DOMAIN
from poolsmith.operators.calls import align_attributes
from poolsmith.operators.definition import DOMAIN_VERSION, Operator
from poolsmith.operators.fused_pools import FUSED_POOLS
from poolsmith.operators.fused_reductions import FUSED_REDUCTIONS
from poolsmith.operators.plain import PLAIN_OPERATORS
from poolsmith.operators.regions import region_operator
from poolsmith.operators.wrapped import WRAPPED_OPERATORS, layout_attributes

OPERATORS = {
    name: replace(operator, name=name)
    for operator in (*PLAIN_OPERATORS.values(), *WRAPPED_OPERATORS, *FUSED_POOLS, *FUSED_REDUCTIONS)
    for name in (operator.name, written_name(operator.name))
}
"""By `op_type`. One that is named after a stock operator is here under both of its names."""


def operator_of(node: ir.Node) -> Operator | None:
    """What a node computes, if it is one of ours."""
    if node.domain != DOMAIN:
        return None
    return operator_named(node.op_type, attributes_of(node), len(node.inputs))


def operator_named(
    op_type: str, attributes: Mapping[str, Any], input_count: int
) -> Operator | None:
    if op_type in REGION_SLOTS:
        return region_operator(op_type, str(attributes.get("program")), input_count)
    return OPERATORS.get(op_type)


def functions_for(
    nodes: Iterable[ir.Node], opset: int, op_types: Collection[str] = OPERATORS
) -> list[ir.Function]:
    """The stock bodies of our nodes among these, whose attributes it completes to match."""
    calls = defaultdict(list)
    for node in nodes:
        if node.domain == DOMAIN and node.op_type in op_types:
            calls[node.op_type].append(node)
    return [
        OPERATORS[name].function(opset, align_attributes(calls[name])) for name in sorted(calls)
    ]


__all__ = [
    "DOMAIN",
    "DOMAIN_VERSION",
    "OPERATORS",
    "Operator",
    "functions_for",
    "layout_attributes",
    "operator_named",
    "operator_of",
]
