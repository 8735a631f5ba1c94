"""What can be proved about the operands of a node."""

import onnx_ir as ir

from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.specs import Shape


def scalar(
    analysis: GraphAnalysis, value: ir.Value | None, *, beside: ir.Value | None = None
) -> float | None:
    """A constant of one element. Broadcasting it with `beside` must not add an axis."""
    array = analysis.constant(value)
    if array is None or array.size != 1 or array.dtype.kind not in "biuf":
        return None
    if beside is not None and array.ndim > (analysis.rank(beside) or 0):
        return None
    return float(array.item())


def same_shape(a: Shape | None, b: Shape | None) -> bool:
    """Whether they are equal whatever their symbols stand for."""
    return a is not None and a == b and None not in a


def is_single(analysis: GraphAnalysis, value: ir.Value, *, max_rank: int) -> bool:
    """Whether it has one element, constant or not."""
    shape = analysis.shape(value)
    return shape is not None and len(shape) <= max_rank and all(dim == 1 for dim in shape)
