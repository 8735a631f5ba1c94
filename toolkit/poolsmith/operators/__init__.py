"""The `ai.poolsmith` operators: for each, its signature, its stock body and its reference.

These definitions are the stored format. custom_ops/ort/registry.cc lists the same operators.
"""

from poolsmith.graph.traversal import DOMAIN
from poolsmith.operators.definition import DOMAIN_VERSION, Operator
from poolsmith.operators.fused_pools import FUSED_POOLS
from poolsmith.operators.fused_reductions import FUSED_REDUCTIONS
from poolsmith.operators.plain import PLAIN_OPERATORS
from poolsmith.operators.wrapped import WRAPPED_OPERATORS, layout_attributes

OPERATORS = {
    operator.name: operator
    for operator in (*PLAIN_OPERATORS.values(), *WRAPPED_OPERATORS, *FUSED_POOLS, *FUSED_REDUCTIONS)
}

__all__ = ["DOMAIN", "DOMAIN_VERSION", "OPERATORS", "Operator", "layout_attributes"]
