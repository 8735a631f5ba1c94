"""The shapes that hold in every run, as far as a model's inputs and constants prove them."""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.constants import Constants
from poolsmith.graph.shapes.inference import PlainerInputs, assign, infer
from poolsmith.graph.shapes.symbols import separate_symbols, shape_of, unify_symbols
from poolsmith.graph.traversal import graphs_in, nodes_in, op_of, operands, producer
from poolsmith.specs import Array
from poolsmith.specs.onnx import REDUCTIONS

# fmt: off
_FIRST_INPUT_OF_SIZES = {"ConstantOfShape": 0, "Range": 0} | dict.fromkeys((
    "Expand", "Pad", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze",
    *REDUCTIONS,
), 1)
# fmt: on
_LEAST_ROUNDS = 3
_MAX_NODE_VISITS = 250_000
"""Bounds the rounds of a large graph, by work and not by time, so that results are repeatable."""


def prove_shapes(model: ir.Model) -> Constants:
    """Sets the type and shape of every value, in place, from what onnxruntime enforces alone.

    That is the element types, the initializers, and the ranks and fixed sizes of the inputs. Two
    sizes with the same symbol are then equal in every run.
    """
    nodes = nodes_in(model.graph)
    separate_symbols(model.graph.inputs)
    for graph in graphs_in(model.graph, nodes)[1:]:
        for value in graph.inputs:
            value.shape = None
    plainer: PlainerInputs = {}
    # Each round folds the arithmetic on the sizes that the last one found, as onnxruntime does.
    for _ in range(max(_LEAST_ROUNDS, _MAX_NODE_VISITS // (len(nodes) + 1))):
        _infer_from_types(model, plainer)
        constants = Constants(model, nodes)
        found = {(node, i): x for node in nodes for i, x in _plainer_inputs(node, constants)}
        if found.keys() <= plainer.keys():
            break
        plainer |= found
    unify_symbols(nodes)
    return constants


def _infer_from_types(model: ir.Model, plainer: PlainerInputs) -> None:
    """Of what the file declares, it takes only the element types that it cannot infer."""
    inferred = infer(model, {}, plainer)
    untyped = (value for value, known_as in inferred.items() if known_as[0] is None)
    if types := {v: (v.type, None) for v in untyped if isinstance(v.type, ir.TensorType)}:
        inferred = infer(model, types, plainer)
    for value, (value_type, shape) in inferred.items():
        assign(value, (value_type or value.type, shape))


def _plainer_inputs(node: ir.Node, constants: Constants) -> Iterator[tuple[int, ir.Value | Array]]:
    """Other spellings of the inputs at which ONNX's inference loses track of sizes."""
    if (first := _FIRST_INPUT_OF_SIZES.get(op_of(node))) is not None and _lost_sizes(node):
        for index, value in enumerate(node.inputs[first:], start=first):
            if value and not _is_in_sight(value, node) and (x := constants.get(value)) is not None:
                yield index, x
    # PyTorch's newer exporter flattens each size, which is flat already, before it joins them.
    for index, value in enumerate(node.inputs if op_of(node) == "Concat" else ()):
        flatten = producer(value, "Reshape")
        is_flat = flatten and len(flatten.outputs[0].shape or ()) == 1
        if flatten and is_flat and producer(flatten.inputs[0], "Shape"):
            yield index, operands(flatten)[0]


def _is_in_sight(constant: ir.Value, reader: ir.Node) -> bool:
    """Inference reads a constant only if it is stored as it is, and in the same graph."""
    is_stored = constant.producer() is None or producer(constant, "Constant") is not None
    return is_stored and constant.graph is reader.graph


def _lost_sizes(node: ir.Node) -> bool:
    before, after = shape_of(node.inputs[0]) or (), shape_of(node.outputs[0])
    return after is None or any(not isinstance(n, int) and n not in before for n in after)
