"""The subgraph of an If, a Loop or a Scan as a model of its own, with the inputs that it gets."""

import numpy as np
import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pieces import Piece, Tensors


def first_entry(
    tested: ModelUnderTest, node: ir.Node, tensors: Tensors
) -> tuple[ModelUnderTest, Feeds] | None:
    """The branch that is taken, or the first iteration. `tensors` has all that the node reads."""
    operands = [None if value is None else tensors[value] for value in node.inputs]
    if (entry := _entry(node, operands)) is None:
        return None
    graph, arguments = entry
    # Weights stay weights, so that they are not copied into every session.
    weights = [value for value in tested.reads[node] if value.is_initializer()]
    captured = [value for value in tested.reads[node] if not value.is_initializer()]
    fed = dict(zip(graph.inputs, arguments, strict=True)) | {v: tensors[v] for v in captured}
    stored = (*weights, *graph.initializers.values())
    alone = Piece(tested, tuple(graph), tuple(fed), stored, tuple(graph.outputs)).as_model(fed)
    return tested.part(alone), {str(value.name): tensor for value, tensor in fed.items()}


def _entry(node: ir.Node, operands: list[Array | None]) -> tuple[ir.Graph, list[Array]] | None:
    attributes = attributes_of(node)
    given = [operand for operand in operands if operand is not None]
    if node.op_type == "If":
        return attributes["then_branch" if given[0].all() else "else_branch"], []
    if node.op_type == "Loop":
        if any(limit is not None and not (limit > 0).all() for limit in operands[:2]):
            return None
        states = [state for state in operands[2:] if state is not None]
        return attributes["body"], [np.array(0, np.int64), np.array(True), *states]
    if node.op_type != "Scan" or not all(operand.size for operand in given):
        return None
    count = attributes["num_scan_inputs"]
    axes = attributes.get("scan_input_axes", [0] * count)
    slices = [np.asarray(x.take(0, axis)) for x, axis in zip(given[-count:], axes, strict=True)]
    return attributes["body"], [*given[:-count], *slices]
