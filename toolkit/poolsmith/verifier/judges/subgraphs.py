"""The subgraph of an If, a Loop or a Scan as a model of its own, with the inputs that it gets."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pieces import Piece, Tensors, cut

_MOST_ITERATIONS = 64


def entries(
    tested: ModelUnderTest, node: ir.Node, held: Tensors
) -> Iterator[tuple[ir.Graph, ModelUnderTest, Feeds]]:
    """The subgraph that runs if the node reads `held`. A Loop's comes once an iteration."""
    tensors = all_operands(tested, node, held)
    operands = [None if value is None else tensors[value] for value in node.inputs]
    if (entry := _entry(node, operands)) is None:
        return
    graph, arguments = entry
    body, inputs = _alone(tested, node, tensors, graph, arguments)
    yield graph, body, inputs
    if node.op_type == "Loop":
        trips = _MOST_ITERATIONS if operands[0] is None else operands[0].item()
        run, names = body.open_whole(deployed=False), [str(v.name) for v in graph.inputs]
        for iteration in range(1, min(trips, _MOST_ITERATIONS)):
            carried = run(inputs)
            if operands[1] is not None and not carried[0].all():
                return
            inputs = {**inputs, **dict(zip(names, [np.array(iteration), *carried], strict=False))}
            yield graph, body, inputs


def all_operands(tested: ModelUnderTest, node: ir.Node, tensors: Tensors) -> Tensors:
    """All that the node reads, constants included."""

    def tensor(value: ir.Value) -> Array:
        if (stored := ir.convenience.get_const_tensor(value)) is not None:
            return stored.numpy()
        return cut(tested, [value], tensors).run(tensors, deployed=True)[0]

    return {v: tensors[v] if v in tensors else tensor(v) for v in tested.reads[node]}


def _alone(
    tested: ModelUnderTest, node: ir.Node, tensors: Tensors, graph: ir.Graph, arguments: list[Array]
) -> tuple[ModelUnderTest, Feeds]:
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
