"""The `ai.poolsmith` operators: for each, its signature, its stock body and its reference.

These definitions are the stored format. custom_ops/ort/registry.cc lists the same operators.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

import onnx_ir as ir

from poolsmith.graph.native_names import written_name
from poolsmith.graph.traversal import DOMAIN
from poolsmith.operators.calls import align_attributes
from poolsmith.operators.definition import DOMAIN_VERSION, Operator
from poolsmith.operators.fused_pools import FUSED_POOLS
from poolsmith.operators.fused_reductions import FUSED_REDUCTIONS
from poolsmith.operators.plain import PLAIN_OPERATORS
from poolsmith.operators.wrapped import WRAPPED_OPERATORS, layout_attributes

OPERATORS = {
    name: replace(operator, name=name)
    for operator in (*PLAIN_OPERATORS.values(), *WRAPPED_OPERATORS, *FUSED_POOLS, *FUSED_REDUCTIONS)
    for name in (operator.name, written_name(operator.name))
}
"""By `op_type`. One that is named after a stock operator is here under both of its names."""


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
]
