"""What rules may ask about a model. Every answer takes constant time, however wide the graph."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import onnx_ir as ir

from poolsmith.operators import DOMAIN
from poolsmith.rewrite.constants import Constants
from poolsmith.specs import Array, Dim, Shape

T = TypeVar("T")
Declarations = dict[ir.Value, tuple[ir.TypeProtocol | None, ir.Shape | None]]

_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")


class Facts:
    """A model with inferred shapes, which must not change while this is in use."""

    def __init__(self, model: ir.Model, declared: Declarations) -> None:
        self.model = model
        self.declared = declared
        """What the file said of each computed value, before inference."""
        self.opset = opset_of(model)
        self.nodes = nodes_in(model.graph)
        self.keys = {node: key for key, node in enumerate(self.nodes)}
        self.constants = Constants(
            graphs_in(model.graph, self.nodes), self.nodes, self.opset, model.ir_version
        )
        self.aliases: dict[Dim, Dim] = {}
        """Symbols that stand for the same size as an earlier one."""
        self._by_op: dict[str, list[ir.Node]] = defaultdict(list)
        self._readers: dict[ir.Value | None, list[ir.Node]] = defaultdict(list)
        self._computed: dict[object, Any] = {}
        for node in self.nodes:
            self._by_op[op_of(node)].append(node)
            for value in node.inputs:
                self._readers[value].append(node)

    def nodes_of(self, ops: Collection[str]) -> list[ir.Node]:
        return [node for op in ops for node in self._by_op.get(op, ())]

    def use_count(self, value: ir.Value) -> int:
        return len(self._readers.get(value, ())) + value.is_graph_output()

    def users(self, value: ir.Value, *ops: str) -> list[ir.Node]:
        """The nodes of these types that read `value` in the graph that defines it."""
        readers = dict.fromkeys(self._readers.get(value, ()))
        return [node for node in readers if op_of(node) in ops and node.graph is value.graph]

    def sole_user(self, value: ir.Value, *ops: str) -> ir.Node | None:
        return next(iter(self.users(value, *ops)), None) if self.use_count(value) == 1 else None

    def shape(self, value: ir.Value) -> Shape | None:
        if value.shape is None:
            return None
        return tuple(map(self._size, value.shape.dims))

    def rank(self, value: ir.Value) -> int | None:
        return None if value.shape is None else len(value.shape)

    def constant(self, value: ir.Value | None) -> Array | None:
        return self.constants.get(value)

    def once(self, analysis: Callable[["Facts"], T]) -> T:
        """The result of a pass over the whole model, which is run the first time only."""
        if analysis not in self._computed:
            self._computed[analysis] = analysis(self)
        result: T = self._computed[analysis]
        return result

    def _size(self, dim: int | ir.SymbolicDim) -> Dim:
        if isinstance(dim, int):
            return dim if dim >= 0 else None
        return None if dim.value in ("", "?") else self.aliases.get(dim.value, dim.value)


def opset_of(model: ir.Model) -> int:
    return model.opset_imports.get("") or model.opset_imports.get("ai.onnx", 0)


def op_of(node: ir.Node) -> str:
    """The operator's name, with its domain in front unless it is a standard one."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def subgraphs_of(node: ir.Node) -> list[ir.Graph]:
    if node.domain in ("", DOMAIN) and node.op_type not in _CONTROL_FLOW:
        return []
    graphs = []
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH:
            graphs.append(attribute.as_graph())
        elif attribute.type is ir.AttributeType.GRAPHS:
            graphs.extend(attribute.as_graphs())
    return graphs


def nodes_in(nodes: Iterable[ir.Node]) -> list[ir.Node]:
    """Each node, and after it those of its subgraphs. Several times quicker than onnx-ir's walk."""
    found = []
    for node in nodes:
        found.append(node)
        for graph in subgraphs_of(node):
            found += nodes_in(graph)
    return found


def graphs_in(main: ir.Graph, all_nodes: Iterable[ir.Node]) -> list[ir.Graph]:
    return [main, *(graph for node in all_nodes for graph in subgraphs_of(node))]
