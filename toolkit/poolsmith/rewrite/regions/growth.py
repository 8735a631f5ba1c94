"""Grows regions: connected sets of nodes that can each become one node without making a cycle.

A node's level is the largest number of times that a path to it leaves the fusable nodes. A path
that leaves a region can only come back at a higher level, so neighbours of one level can always be
joined. That takes one walk over the graph.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.graph.traversal import nodes_in, op_of, operands
from poolsmith.operators.regions.program import MAX_INPUTS, MAX_OUTPUTS, MAX_STATEMENTS, Program
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.ort_quirks.neighbours import absorbed_by_runtime
from poolsmith.rewrite.ort_quirks.pool_fusions import attracts_quantization
from poolsmith.rewrite.regions.borders import sources_of, without_loose_views
from poolsmith.rewrite.regions.compiler import GIVE_INDICES, can_lower, compile_region
from poolsmith.rewrite.regions.loops import runs_node_by_node
from poolsmith.rewrite.regions.operands import measured
from poolsmith.rewrite.regions.reductions import REDUCTIONS
from poolsmith.rewrite.regions.views import VIEWS

MAX_NODES = 64

# onnxruntime is several times slower than a region on each of these, even alone.
_SLOW = {"Elu", "Erf", "Gelu", "Mish", "PRelu", "Selu", "Softplus", "Where"}
_SLOW |= {f"com.microsoft.{name}Gelu" for name in ("", "Bias", "Fast")}
_SLOW |= {op for op in REDUCTIONS if not op.startswith(("Reduce", "Global", "Batch"))}
# On masks that are bytes already, it is faster than a region, whose truth values are floats.
_LOGIC = {"And", "Not", "Or", "Xor"}


@dataclass(frozen=True)
class Region:
    nodes: tuple[ir.Node, ...]
    """In the order in which they run, with the Shape nodes that measure inner values."""
    inputs: tuple[ir.Value, ...]
    outputs: tuple[ir.Value, ...]
    program: Program

    @property
    def anchor(self) -> ir.Node:
        """The node that it is known by: its first reduction, or else its last computation."""
        computing = [node for node in self.nodes if op_of(node) not in (*VIEWS, "Shape")]
        return next((node for node in computing if op_of(node) in REDUCTIONS), computing[-1])


def regions_by_anchor(analysis: GraphAnalysis) -> dict[ir.Node, Region]:
    return {region.anchor: region for region in _grow(analysis)}


def _grow(analysis: GraphAnalysis) -> Iterator[Region]:
    left_out = analysis.claimed | analysis.once(absorbed_by_runtime)
    fusable: set[ir.Node] = set()
    levels: dict[ir.Node, int] = {}
    by_level = defaultdict(list)
    for node in analysis.nodes:
        inside = node not in left_out and _is_fusable(analysis, node, fusable)
        inner = nodes_in([node])
        sources = sources_of(node) if inside else [v.producer() for n in inner for v in operands(n)]
        levels[node] = max(
            (
                levels[source]
                + (source in fusable and (not inside or source.op_type in GIVE_INDICES))
                for source in sources
                if source is not None and source.graph is node.graph
            ),
            default=0,
        )
        if inside:
            fusable.add(node)
            by_level[node.graph, levels[node]].append(node)
    for nodes in by_level.values():
        yield from _regions_among(analysis, nodes)


def _is_fusable(analysis: GraphAnalysis, node: ir.Node, earlier: set[ir.Node]) -> bool:
    if op_of(node) in _LOGIC and earlier.isdisjoint(sources_of(node)):
        return False
    return any(map(analysis.use_count, node.outputs)) and can_lower(analysis, node)


def _regions_among(analysis: GraphAnalysis, nodes: Sequence[ir.Node]) -> Iterator[Region]:
    """Nodes that are in order can be cut anywhere: no path leads back to an earlier part."""
    for connected in _components(nodes):
        if len(connected) > MAX_NODES:
            for start in range(0, len(connected), MAX_NODES):
                yield from _regions_among(analysis, connected[start : start + MAX_NODES])
        elif len(kept := without_loose_views(analysis, connected)) < len(connected):
            yield from _regions_among(analysis, kept)
        elif not _is_worthwhile(connected):
            continue
        elif region := _region_of(analysis, connected):
            yield region
        elif half := len(connected) // 2:
            yield from _regions_among(analysis, connected[:half])
            yield from _regions_among(analysis, connected[half:])


def _components(nodes: Sequence[ir.Node]) -> Collection[list[ir.Node]]:
    leaders = {node: node for node in nodes}

    def leader(node: ir.Node) -> ir.Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in nodes:
        for source in filter(leaders.__contains__, sources_of(node)):
            leaders[leader(node)] = leader(source)
    components = defaultdict(list)
    for node in nodes:
        components[leader(node)].append(node)
    return components.values()


def _is_worthwhile(nodes: Sequence[ir.Node]) -> bool:
    """It must save a pass over memory, or replace a slow kernel."""
    passes = [op for op in map(op_of, nodes) if op not in VIEWS or op in ("Transpose", "Expand")]
    types = {value.dtype for node in nodes for value in (*operands(node), *node.outputs)}
    return ir.DataType.FLOAT in types and (len(passes) > 1 or not _SLOW.isdisjoint(passes))


def _region_of(analysis: GraphAnalysis, members: Sequence[ir.Node]) -> Region | None:
    """None if it is beyond the limits of a program, would be slow, or has a border that fails."""
    inside = set(members)
    read = (value for node in members for value in operands(node))
    measuring = {
        shape
        for value in read
        if (x := measured(value)) and x.producer() in inside and (shape := value.producer())
    }
    nodes = sorted(inside | measuring, key=analysis.keys.__getitem__)
    made = {value for node in nodes for value in node.outputs}
    inputs = dict.fromkeys(v for node in nodes for v in operands(node) if v not in made)

    def is_needed_outside(value: ir.Value) -> bool:
        return value.is_graph_output() or any(
            is_needed_outside(reader.outputs[0]) if reader in measuring else reader not in inside
            for reader in value.consumers()
        )

    outputs = [value for node in members for value in node.outputs if is_needed_outside(value)]
    if len(inputs) > MAX_INPUTS or not 0 < len(outputs) <= MAX_OUTPUTS:
        return None
    if any(attracts_quantization(analysis, value) for value in outputs):
        return None
    program = compile_region(analysis, nodes, list(inputs), outputs)
    if len(program.statements) > MAX_STATEMENTS:
        return None
    if runs_node_by_node(analysis, nodes, list(inputs), program):
        return None
    return Region(tuple(nodes), tuple(inputs), tuple(outputs), program)
