"""What rules may ask about a model. Every answer takes constant time, however wide the graph."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

import onnx_ir as ir

from poolsmith.rewrite.constants import Constants
from poolsmith.specs import Array, Dim, Shape

T = TypeVar("T")


class Facts:
    """A model with inferred shapes, which must not change while this is in use."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.opset = opset_of(model)
        self.nodes = list(model.graph.all_nodes())
        self.keys = {node: key for key, node in enumerate(self.nodes)}
        self.constants = Constants(model, self.nodes, self.opset)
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
        dims = (dim if isinstance(dim, int) else dim.value for dim in value.shape.dims)
        return tuple(None if _says_nothing(dim) else self.aliases.get(dim, dim) for dim in dims)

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


def opset_of(model: ir.Model | ir.Function) -> int:
    return model.opset_imports.get("") or model.opset_imports.get("ai.onnx", 0)


def op_of(node: ir.Node) -> str:
    """The operator's name, with its domain in front unless it is a standard one."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def subgraphs_of(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()


def with_nested(node: ir.Node) -> list[ir.Node]:
    """The node, and every node in its subgraphs."""
    return [node, *(inner for graph in subgraphs_of(node) for inner in graph.all_nodes())]


def _says_nothing(dim: Dim) -> bool:
    return dim < 0 if isinstance(dim, int) else dim in ("", "?")
