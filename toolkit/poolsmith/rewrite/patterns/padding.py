"""Reads a Pad node of any opset."""

from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import scalar
from poolsmith.rewrite.reasons import Reason, Refused, require


@dataclass(frozen=True)
class Padding:
    x: ir.Value
    amounts: list[tuple[int, int]]
    """Before and after, for every axis."""
    mode: str
    value: float


def padding_of(analysis: GraphAnalysis, pad: ir.Node, rank: int) -> Padding:
    attributes = attributes_of(pad)
    _, pads_input, value_input, axes_input = (*pad.inputs, None, None, None)[:4]
    pads = attributes.get("pads", []) if pads_input is None else _integers(analysis, pads_input)
    axes = list(range(rank)) if axes_input is None else _integers(analysis, axes_input)
    value = attributes.get("value", 0) if value_input is None else scalar(analysis, value_input)
    if value is None:
        raise Refused(Reason.PAD_NOT_CONSTANT)
    require(len(pads) == 2 * len(axes), Reason.PAD_NOT_CONSTANT)
    by_axis = {axis % rank: (pads[i], pads[len(axes) + i]) for i, axis in enumerate(axes)}
    amounts = [by_axis.get(axis, (0, 0)) for axis in range(rank)]
    return Padding(operands(pad)[0], amounts, attributes.get("mode", "constant"), value)


def _integers(analysis: GraphAnalysis, value: ir.Value) -> list[int]:
    if (array := analysis.constant(value)) is None:
        raise Refused(Reason.PAD_NOT_CONSTANT)
    return [int(number) for number in array.flat]
