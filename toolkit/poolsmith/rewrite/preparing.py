"""Readies a model for finding sites: functions opened, and shapes inferred."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import onnx_ir as ir

from poolsmith.dialects.onnx import REDUCTIONS
from poolsmith.graph import infer_shapes
from poolsmith.rewrite.facts import Facts, nodes_in
from poolsmith.rewrite.functions import inline_functions_with_sites
from poolsmith.rewrite.matching import operands, producer
from poolsmith.rewrite.symbols import find_aliases
from poolsmith.specs import Array

_SHAPED_BY_INPUTS = ("Expand", "Pad", "Reshape", "Slice", "Squeeze", "Unsqueeze", *REDUCTIONS)
_MAX_REFINEMENTS = 2

_Input = tuple[ir.Node, int]
_Detours = dict[_Input, ir.Value | Array]


def prepare(model: ir.Model) -> Facts:
    """Changes `model`, which the facts then own."""
    inline_functions_with_sites(model)
    declared = {v: (v.type, v.shape) for node in nodes_in(model.graph) for v in node.outputs}
    _infer(model)
    facts = Facts(model, declared)
    detours: _Detours = {}
    for _ in range(_MAX_REFINEMENTS):
        found = dict(_detours(facts))
        if found.keys() <= detours.keys():
            break
        detours |= found
        with _taking(detours):
            _infer(model)
        facts = Facts(model, declared)
    find_aliases(facts)
    return facts


def _infer(model: ir.Model) -> None:
    """Outputs too: what they declare may be vague or stale, and inner nodes may read them."""
    outputs = list(model.graph.outputs)
    model.graph.outputs.clear()
    infer_shapes(model)
    model.graph.outputs.extend(outputs)


def _detours(facts: Facts) -> Iterator[tuple[_Input, ir.Value | Array]]:
    """Plainer spellings of the inputs at which ONNX's inference loses track of sizes."""
    for node in facts.nodes_of(_SHAPED_BY_INPUTS):
        for index, value in enumerate(node.inputs[1:] if _lost_sizes(facts, node) else (), start=1):
            if (
                value is not None
                and not _is_in_sight(value, node)
                and (array := facts.constant(value)) is not None
            ):
                yield (node, index), array
    # PyTorch's newer exporter flattens each size, which is flat already, before it joins them.
    for node in facts.nodes_of(["Concat"]):
        for index, value in enumerate(node.inputs):
            flatten = producer(value, "Reshape")
            if (
                flatten
                and producer(flatten.inputs[0], "Shape")
                and facts.rank(flatten.outputs[0]) == 1
            ):
                yield (node, index), operands(flatten)[0]


@contextmanager
def _taking(detours: _Detours) -> Iterator[None]:
    with ExitStack() as undo:
        for number, ((node, index), plainer) in enumerate(detours.items()):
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


def _lost_sizes(facts: Facts, node: ir.Node) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    before, after = facts.shape(x) if x is not None else None, facts.shape(y)
    if after is None:
        return True
    return any(not isinstance(dim, int) and dim not in (before or ()) for dim in after)
