"""Proves a model's shapes, as far as its constants allow."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import onnx_ir as ir

from poolsmith.graph.shapes.inference import prove_shapes
from poolsmith.graph.traversal import graphs_in, nodes_in, operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.symbols import find_aliases
from poolsmith.specs import Array
from poolsmith.specs.onnx import REDUCTIONS

_SHAPED_BY_INPUTS = (
    *(
        "Expand",
        "Pad",
        "Reshape",
        "Resize",
        "Slice",
        "Split",
        "Squeeze",
        "Tile",
        "TopK",
        "Unsqueeze",
    ),
    *REDUCTIONS,
)
_SHAPED_BY_ALL_INPUTS = ("ConstantOfShape", "Range")
_LEAST_ROUNDS = 2
_MAX_NODE_VISITS = 250_000
"""Bounds the rounds of a large graph, by work and not by time, so that results are repeatable."""

_Input = tuple[ir.Node, int]
_Substitutions = dict[_Input, ir.Value | Array]


def analyse(model: ir.Model) -> GraphAnalysis:
    """Changes `model`, which the analysis then owns."""
    nodes = nodes_in(model.graph)
    inputs = (value for graph in graphs_in(model.graph, nodes) for value in graph.inputs)
    computed = (value for node in nodes for value in node.outputs)
    declared = {value: (value.type, value.shape) for value in (*inputs, *computed)}
    prove_shapes(model)
    analysis = GraphAnalysis(model, declared)
    substitutions: _Substitutions = {}
    # Each round folds the arithmetic on the sizes that the last one found, as onnxruntime does.
    for _ in range(max(_LEAST_ROUNDS, _MAX_NODE_VISITS // (len(nodes) + 1))):
        found = dict(_substitutions(analysis))
        if found.keys() <= substitutions.keys():
            break
        substitutions |= found
        with _substituting(substitutions):
            prove_shapes(model)
        analysis = GraphAnalysis(model, declared)
    find_aliases(analysis)
    return analysis


def _substitutions(analysis: GraphAnalysis) -> Iterator[tuple[_Input, ir.Value | Array]]:
    """Plainer spellings of the inputs at which ONNX's inference loses track of sizes."""
    for node in analysis.nodes_of((*_SHAPED_BY_INPUTS, *_SHAPED_BY_ALL_INPUTS)):
        first = int(node.op_type in _SHAPED_BY_INPUTS)
        sizes = node.inputs[first:] if _lost_sizes(analysis, node) else ()
        for index, value in enumerate(sizes, start=first):
            if (
                value is not None
                and not _is_in_sight(value, node)
                and (array := analysis.constant(value)) is not None
            ):
                yield (node, index), array
    # PyTorch's newer exporter flattens each size, which is flat already, before it joins them.
    for node in analysis.nodes_of(["Concat"]):
        for index, value in enumerate(node.inputs):
            flatten = producer(value, "Reshape")
            if (
                flatten
                and producer(flatten.inputs[0], "Shape")
                and analysis.rank(flatten.outputs[0]) == 1
            ):
                yield (node, index), operands(flatten)[0]


@contextmanager
def _substituting(substitutions: _Substitutions) -> Iterator[None]:
    with ExitStack() as undo:
        for number, ((node, index), plainer) in enumerate(substitutions.items()):
            if not isinstance(plainer, ir.Value):
                constant = ir.node("Constant", [], {"value": ir.tensor(plainer)})
                plainer = constant.outputs[0]
                plainer.name = f"poolsmith.constant.{number}"
                assert node.graph is not None
                node.graph.insert_before(node, constant)
                undo.callback(node.graph.remove, constant)
            undo.callback(node.replace_input_with, index, node.inputs[index])
            node.replace_input_with(index, plainer)
        yield


def _is_in_sight(constant: ir.Value, reader: ir.Node) -> bool:
    """Inference reads a constant only if it is stored as it is, and in the same graph."""
    is_stored = constant.producer() is None or producer(constant, "Constant") is not None
    return is_stored and constant.graph is reader.graph


def _lost_sizes(analysis: GraphAnalysis, node: ir.Node) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    before, after = analysis.shape(x) if x is not None else None, analysis.shape(y)
    if after is None:
        return True
    return any(not isinstance(dim, int) and dim not in (before or ()) for dim in after)
