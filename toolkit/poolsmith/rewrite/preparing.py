"""The private copy of a model that sites are found in: functions opened, and shapes inferred."""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from poolsmith.dialects.onnx import REDUCTIONS
from poolsmith.graph import copy_model, infer_shapes
from poolsmith.rewrite.facts import Facts
from poolsmith.rewrite.functions import inline_functions_with_sites
from poolsmith.rewrite.symbols import find_aliases

_SHAPED_BY_INPUTS = ("Expand", "Pad", "Reshape", "Slice", "Squeeze", "Unsqueeze", *REDUCTIONS)
_MAX_REFINEMENTS = 2


def prepare(source: ir.Model) -> Facts:
    model = copy_model(source)
    inline_functions_with_sites(model)
    _infer(model)
    facts = Facts(model)
    # ONNX's inference stops at a computed constant, such as the pads of PyTorch's older exporter.
    for _ in range(_MAX_REFINEMENTS):
        with _constants_spelled_out(facts) as any_spelled_out:
            if not any_spelled_out:
                break
            _infer(model)
        facts = Facts(model)
    find_aliases(facts)
    return facts


def _infer(model: ir.Model) -> None:
    """Outputs too: what they declare may be vague or stale, and inner nodes may read them."""
    outputs = list(model.graph.outputs)
    model.graph.outputs.clear()
    infer_shapes(model)
    model.graph.outputs.extend(outputs)


@contextmanager
def _constants_spelled_out(facts: Facts) -> Iterator[bool]:
    swaps = []
    for node in facts.nodes_of(_SHAPED_BY_INPUTS):
        if not _lost_sizes(facts, node):
            continue
        for index, value in enumerate(node.inputs[1:], start=1):
            producer = value.producer() if value is not None else None
            if producer is None or producer.op_type == "Constant":
                continue
            if (array := facts.constant(value)) is not None:
                constant = ir.node("Constant", [], {"value": ir.tensor(array)})
                constant.outputs[0].name = f"poolsmith.constant.{len(swaps)}"
                swaps.append((node, index, value, constant))
    for node, index, _, constant in swaps:
        node.prepend(constant)
        node.replace_input_with(index, constant.outputs[0])
    yield bool(swaps)
    for node, index, value, constant in swaps:
        node.replace_input_with(index, value)
        assert node.graph is not None
        node.graph.remove(constant)


def _lost_sizes(facts: Facts, node: ir.Node) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    before, after = facts.shape(x) if x is not None else None, facts.shape(y)
    if after is None:
        return True
    return any(not isinstance(dim, int) and dim not in (before or ()) for dim in after)
