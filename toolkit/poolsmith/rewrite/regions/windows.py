"""Pools in a region's primitives, and the elementwise nodes that can share a band with them."""

from collections.abc import Container, Iterable, Sequence

import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands
from poolsmith.operators.regions.primitives import MAPS, POOLS
from poolsmith.operators.regions.program import Program
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import same_shape
from poolsmith.rewrite.ort_quirks.pool_fusions import is_dequantized, is_requantized
from poolsmith.rewrite.patterns.anchors import anchor_of
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.regions.elementwise import ELEMENTWISE
from poolsmith.rewrite.regions.operands import Lowering, Operands, need
from poolsmith.rewrite.regions.terms import Term, term

_IN_BANDS = {"input", "constant", "output", *MAPS, *POOLS}


def _pool(n: Operands) -> Term:
    anchor = anchor_of(n.analysis, n.node)
    need(anchor.obstacle is None and anchor.indices is None and n.rank())
    need(not is_dequantized(anchor.x) and not is_requantized(n.analysis, anchor.y))
    given = native_attributes(anchor)
    need("auto_pad" not in given)  # Its pads would depend on the input's sizes.
    kernel, pads = given["kernel_shape"], given["pads"]
    need(all(pad < size for pad, size in zip(pads, kernel * 2, strict=True)))
    dilations, axes = given.get("dilations", [1] * len(kernel)), len(kernel)
    windows = zip(kernel, given["strides"], dilations, pads[:axes], pads[axes:], strict=True)
    flags = given.get("ceil_mode", 0), given.get("clip_kernel", 0)
    mean = "pool_mean_with_pads" if given.get("count_include_pad") else "pool_mean"
    name = "pool_max" if n.node.op_type == "MaxPool" else mean
    integers = (*flags, *(number for window in windows for number in window))
    return term(name, n.of_types(0, [ir.DataType.FLOAT]), integers=integers)


WINDOWS: dict[str, Lowering] = {"AveragePool": _pool, "MaxPool": _pool}


def around(
    analysis: GraphAnalysis, pools: Iterable[ir.Node], free: Container[ir.Node]
) -> set[ir.Node]:
    """The pools, and the `free` elementwise nodes that lead to or from them on the same planes."""
    found = set(pending := list(pools))
    while pending:
        node = pending.pop()
        for other in (*node.predecessors(), *node.successors()):
            is_new = other in free and other not in found and op_of(other) in ELEMENTWISE
            if is_new and _share_planes(analysis, [node, other]) and _is_planar(analysis, other):
                found.add(other)
                pending.append(other)
    return found


def fits_bands(analysis: GraphAnalysis, nodes: Sequence[ir.Node], program: Program) -> bool:
    names = {statement.name for statement in program.statements}
    return names.isdisjoint(POOLS) or (names <= _IN_BANDS and _share_planes(analysis, nodes))


def _share_planes(analysis: GraphAnalysis, nodes: Sequence[ir.Node]) -> bool:
    first, *others = (analysis.shape(node.outputs[0]) or () for node in nodes)
    return all(len(each) == len(first) and same_shape(each[:2], first[:2]) for each in others)


def _is_planar(analysis: GraphAnalysis, node: ir.Node) -> bool:
    """Whether each operand is proved to have either the result's plane, or one cell for it."""
    plane = (analysis.shape(node.outputs[0]) or ())[2:]
    shapes = map(analysis.shape, operands(node))
    planes = (None if shape is None else shape[-len(plane) :] for shape in shapes)
    return all(own is not None and (set(own) <= {1} or same_shape(own, plane)) for own in planes)
