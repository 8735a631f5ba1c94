"""A profile as the model's author reads it: the time by operator, and the slowest nodes."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from poolsmith.graph import all_nodes
from poolsmith.graph.native_names import REGION
from poolsmith.operators import DOMAIN
from poolsmith.rewrite import Site
from poolsmith.rewrite.engine.layer_names import layer_of_each_node, name_of_node, short_name
from poolsmith.rewrite.patterns.anchors import name_of
from poolsmith.runtime.profile import Profile, Step, origin_of

_MOST_NODES = 30
_LONGEST_FUSION = 4


@dataclass(frozen=True)
class OperatorTime:
    op: str
    """An operator, or a layer that is spelled in several, such as GELU."""
    count: int
    share: float


@dataclass(frozen=True)
class NodeTime:
    name: str
    op: str
    share: float
    input_shape: tuple[int, ...] | None
    """Of its first input, as onnxruntime laid it out."""
    output_shape: tuple[int, ...] | None


class _Part(NamedTuple):
    """What a step counts towards."""

    op: str
    instance: object
    name: str


def breakdown(
    model: ir.Model, profile: Profile, sites: Sequence[Site]
) -> tuple[tuple[OperatorTime, ...], tuple[NodeTime, ...]]:
    """Every operator and the slowest nodes, each with the slowest first."""
    total = profile.seconds or 1
    steps = sorted(profile.steps, key=lambda step: -step.seconds)
    parts = list(zip(_parts(model, steps, sites), steps, strict=True))
    seconds: dict[str, float] = defaultdict(float)
    for part, step in parts:
        seconds[part.op] += step.seconds
    counts = Counter(op for op, _ in {(part.op, part.instance) for part, _ in parts})
    operators = [OperatorTime(op, counts[op], spent / total) for op, spent in seconds.items()]
    nodes = [
        NodeTime(part.name, part.op, step.seconds / total, *_shapes(step))
        for part, step in parts[:_MOST_NODES]
    ]
    return tuple(sorted(operators, key=lambda each: -each.share)), tuple(nodes)


def _parts(model: ir.Model, steps: Sequence[Step], sites: Sequence[Site]) -> Iterator[_Part]:
    nodes: dict[str | None, ir.Node] = {origin_of(node): node for node in all_nodes(model)}
    nodes |= {origin_of(node): node for node in model.graph}  # A body may reuse their names.
    regions = (each for site in sites for each in site.rewrites if each.operator == REGION)
    spelled = {
        origin_of(node): (layer, region)
        for region in regions
        for node, layer in zip(region.nodes, layer_of_each_node(region), strict=True)
        if layer != short_name(node.op_type)
    }
    for index, step in enumerate(steps):
        op = step.op.removeprefix("Fused")
        if (node := nodes.get(step.place)) is None:
            yield _Part(short_name(op), index, "")
        elif step.origin is None:
            kind = "layout change" if op.startswith("Reorder") else op
            yield _Part(f"{kind} (added by onnxruntime)", index, name_of(node))
        elif node.domain == DOMAIN:
            yield _Part(name_of_node(node, model), node, name_of(node))
        elif (node := _main_node(node, op)).op_type == op and origin_of(node) in spelled:
            yield _Part(*spelled[origin_of(node)], name_of(node))
        else:
            is_silu = op == "QuickGelu" and _gates_itself(node)
            yield _Part("SiLU" if is_silu else short_name(op), index, name_of(node))


def _main_node(last: ir.Node, op: str) -> ir.Node:
    """A fused step is known by its last node, such as the Relu after a Conv."""
    nodes = [last]
    for _ in range(_LONGEST_FUSION):
        if found := next((node for node in nodes if node.op_type == op), None):
            return found
        nodes = [before for node in nodes for before in node.predecessors()]
    return last


def _gates_itself(node: ir.Node) -> bool:
    """onnxruntime runs x * Sigmoid(x) as a QuickGelu."""
    return any(n.op_type == "Sigmoid" and n.inputs[0] in node.inputs for n in node.predecessors())


def _shapes(step: Step) -> Iterator[tuple[int, ...] | None]:
    for tensors in ast.literal_eval(step.shapes or "None, None"):
        yield next((tuple(shape) for tensor in tensors or () for shape in tensor.values()), None)
