"""The elementwise nodes that each convolution runs on its way in, and on its way out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands
from poolsmith.operators.regions.primitives import MAPS
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.convolutions.reading import Convolution
from poolsmith.rewrite.ort_quirks.neighbours import absorbed_by_runtime
from poolsmith.rewrite.regions.compiler import can_lower, compile_region
from poolsmith.rewrite.regions.elementwise import ELEMENTWISE
from poolsmith.rewrite.regions.growth import regions_by_anchor
from poolsmith.rewrite.regions.terms import Term, term
from poolsmith.specs import Shape

_MAX_NODES = 16
_NORMALIZATION = "BatchNormalization"
_FUSABLE = {*ELEMENTWISE, _NORMALIZATION} - {"Cast", "CastLike"}
_LEAST_LEAK = 0.2
_FLOAT = int(ir.DataType.FLOAT)

IsFree = Callable[[ir.Node], bool]


@dataclass(frozen=True)
class Chain:
    """Elementwise nodes that lead from one tensor to another of its shape."""

    start: ir.Value
    end: ir.Value
    nodes: tuple[ir.Node, ...] = ()

    @property
    def operands(self) -> list[ir.Value]:
        inner = {self.start, *(node.outputs[0] for node in self.nodes)}
        return [value for node in self.nodes for value in operands(node) if value not in inner]

    def program(self, analysis: GraphAnalysis, inputs: Sequence[ir.Value], start: Term) -> str:
        """Empty if it changes nothing. `start` takes the place of the first of `inputs`."""
        numbered = [self.start, *inputs[1:]]
        program = compile_region(analysis, self.nodes, numbered, [self.end], {self.start: start})
        return str(program) if any(each.name in MAPS for each in program.statements) else ""


@dataclass(frozen=True)
class Fused:
    convolution: Convolution
    prologue: Chain
    epilogue: Chain

    @property
    def nodes(self) -> tuple[ir.Node, ...]:
        pad = filter(None, [self.convolution.pad])
        return (*self.prologue.nodes, *pad, self.convolution.node, *self.epilogue.nodes)

    @cached_property
    def inputs(self) -> tuple[ir.Value, ...]:
        """x comes again if it is also an operand, as a residual may be."""
        _, weights, *bias = operands(self.convolution.node)
        for_the_body = operands(self.convolution.pad)[1:] if self.convolution.pad else []
        others = [*bias, *self.prologue.operands, *self.epilogue.operands, *for_the_body]
        return (self.prologue.start, weights, *dict.fromkeys(others))

    def programs(self, analysis: GraphAnalysis) -> dict[str, str]:
        passing = sums = term("input", integers=(0, _FLOAT))
        if len(operands(self.convolution.node)) > 2:
            spatial = tuple(range(-len(self.convolution.spec.windows), 0))
            sums += term("unsqueeze", term("input", integers=(2, _FLOAT)), integers=spatial)
        programs = {
            "prologue": self.prologue.program(analysis, self.inputs, passing),
            "epilogue": self.epilogue.program(analysis, self.inputs, sums),
        }
        return {name: text for name, text in programs.items() if text}


def fuse(analysis: GraphAnalysis, convolutions: Sequence[Convolution]) -> list[Fused]:
    """A region loses its nodes to convolutions only if too few stay behind to be worth one."""
    regions = [set(region.nodes) for region in analysis.once(regions_by_anchor).values()]
    reserved = set(analysis.claimed)
    reserved.update(*(nodes for nodes in regions if any(op_of(n) not in _FUSABLE for n in nodes)))
    while True:
        fused = _fuse_outside(analysis, convolutions, reserved)
        taken = {node for each in fused for node in each.nodes}
        if not (broken := [nodes for nodes in regions if nodes & taken and len(nodes - taken) > 1]):
            return fused
        reserved.update(*broken)


def _fuse_outside(
    analysis: GraphAnalysis, convolutions: Sequence[Convolution], reserved: set[ir.Node]
) -> list[Fused]:
    taken = set(reserved)

    def is_free(node: ir.Node) -> bool:
        return node not in taken and _is_maps_alone(analysis, node)

    # Of two convolutions that meet in a sum, the later one adds.
    epilogues = {}
    for each in reversed(convolutions):
        epilogues[each.node] = _epilogue(analysis, each, is_free)
        taken.update(epilogues[each.node].nodes)
    after_ours = {node for chain in epilogues.values() for node in chain.end.consumers()}
    taken |= analysis.once(absorbed_by_runtime) - after_ours
    return [Fused(c, _prologue(analysis, c.x, is_free), epilogues[c.node]) for c in convolutions]


def _epilogue(analysis: GraphAnalysis, convolution: Convolution, is_free: IsFree) -> Chain:
    """The longest run of readers that leaves just one value for other nodes."""
    sums, shape = convolution.y, convolution.result_shape(analysis)
    chain, live = Chain(sums, sums), {sums}
    nodes: list[ir.Node] = []
    while len(nodes) < _MAX_NODES and not any(value.is_graph_output() for value in live):
        readers = {node for value in live for node in value.consumers()}.difference(nodes)
        node = min(readers, key=analysis.keys.__getitem__, default=None)
        if node is None or node.graph is not sums.graph or not is_free(node):
            break
        if _shrinks_results(node) or not _keeps_shape(analysis, node, live, shape):
            break
        nodes.append(node)
        live = {v for v in live if not set(v.consumers()).issubset(nodes)} | {node.outputs[0]}
        if len(live) == 1 and node.outputs[0].dtype is ir.DataType.FLOAT:
            chain = Chain(sums, node.outputs[0], tuple(nodes))
    return chain


def _shrinks_results(node: ir.Node) -> bool:
    """A small leak shrinks the median result, but not the rounding errors of those above zero.

    On the way out, that would make the kernel redo most tiles. The next convolution may take it in.
    """
    if op_of(node) == "LeakyRelu":
        return 0 < abs(node.attributes.get_float("alpha", 0.01)) < _LEAST_LEAK
    return op_of(node) == "PRelu"


def _prologue(analysis: GraphAnalysis, x: ir.Value, is_free: IsFree) -> Chain:
    """The longest run of nodes that need one tensor besides constants, and serve nothing else."""
    chain, live = Chain(x, x), {x}
    nodes: list[ir.Node] = []
    while len(nodes) < _MAX_NODES:
        sources = (node for value in live if (node := value.producer()))
        node = max(sources, key=analysis.keys.__getitem__, default=None)
        if node is None or not is_free(node):
            break
        y = node.outputs[0]
        is_private = (
            set(y.consumers()).issubset(nodes) if nodes else analysis.sole_user(x, "Conv", "Pad")
        )
        variable = {value for value in operands(node) if value not in analysis.constants}
        if not is_private or y.is_graph_output() or node.graph is not x.graph:
            break
        shapes = [analysis.shape(value) or () for value in variable]
        if not shapes or not all(_keeps_shape(analysis, node, variable, s) for s in shapes):
            break
        nodes.insert(0, node)
        live = live - {y} | variable
        if len(live) == 1 and (start := next(iter(live))).dtype is ir.DataType.FLOAT:
            chain = Chain(start, x, tuple(nodes))
    return chain


def _is_maps_alone(analysis: GraphAnalysis, node: ir.Node) -> bool:
    if op_of(node) not in _FUSABLE or not can_lower(analysis, node):
        return False
    program = compile_region(analysis, [node], operands(node), node.outputs[:1])
    return all(each.name != "reshape" for each in program.statements)


def _keeps_shape(
    analysis: GraphAnalysis, node: ir.Node, inner: set[ir.Value], whole: Shape
) -> bool:
    """Whether its other operands are floats that are proved to broadcast to `whole`."""
    others = [value for value in operands(node) if value not in inner]
    if node.op_type == _NORMALIZATION:
        return others == operands(node)[1:]

    def fits(value: ir.Value) -> bool:
        shape = analysis.shape(value)
        if shape is None or len(shape) > len(whole):
            return False
        is_number = value.dtype is ir.DataType.FLOAT or (not shape and value in analysis.constants)
        sizes = zip(reversed(shape), reversed(whole), strict=False)
        return is_number and all(own == 1 or own == size is not None for own, size in sizes)

    return all(map(fits, others))
