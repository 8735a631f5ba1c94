"""ONNX's own layers, beside those of the other systems. The specs do the reading."""

from poolsmith.specs.onnx import (
    GLOBAL_POOLS,
    POOLS,
    REDUCTIONS,
    Attributes,
    global_pool_spec,
    infer,
    pool_attributes,
    pool_spec,
    reduce_spec,
)

__all__ = [
    "GLOBAL_POOLS",
    "POOLS",
    "REDUCTIONS",
    "Attributes",
    "global_pool_spec",
    "infer",
    "pool_attributes",
    "pool_spec",
    "reduce_spec",
]
