"""A node as its lowering sees it: its operands as terms, and what is proved about them."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx_ir as ir
from onnx_ir import DataType

from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.regions.terms import Term, constant, term

NUMBERS = frozenset({DataType.FLOAT, DataType.BOOL})
"""Not float16: where onnxruntime rounds that depends on the nodes around, which a region hides."""


class NotLowerable(Exception):  # noqa: N818
    """The node cannot be shown to mean what a region would compute."""


def need(condition: object) -> None:
    if not condition:
        raise NotLowerable


def measured(sizes: ir.Value) -> ir.Value | None:
    """The tensor of which `sizes` is the whole shape, if it is read as nothing but sizes."""
    node = producer(sizes, "Shape")
    is_whole = node and not node.attributes.get_int("start") and "end" not in node.attributes
    if node is None or not is_whole or any("Cast" in n.op_type for n in sizes.consumers()):
        return None
    return node.inputs[0]


@dataclass(frozen=True)
class Operands:
    analysis: GraphAnalysis
    node: ir.Node
    numbers_of: Callable[[ir.Value], Term]
    sizes_of: Callable[[ir.Value], Term]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes_of(self.node)

    @property
    def x(self) -> Term:
        return self[0]

    def __getitem__(self, index: int) -> Term:
        return self.of_types(index, NUMBERS)

    def all(self) -> list[Term]:
        return [self[index] for index in range(len(self.node.inputs))]

    def of_types(self, index: int, types: Container[DataType]) -> Term:
        value = self.value(index)
        need(isinstance(value.type, ir.TensorType) and value.dtype in types)
        is_scalar = self.analysis.rank(value) == 0
        array = self.analysis.constant(value) if is_scalar else None
        return self.numbers_of(value) if array is None else constant(array.item())

    def has(self, index: int) -> bool:
        return index < len(self.node.inputs) and self.node.inputs[index] is not None

    def value(self, index: int) -> ir.Value:
        need(self.has(index))
        value = self.node.inputs[index]
        assert value is not None
        return value

    def sizes(self, index: int) -> Term:
        return self.sizes_of(self.value(index))

    def rank(self, index: int = 0) -> int:
        if (rank := self.analysis.rank(self.value(index))) is None:
            raise NotLowerable
        return rank

    def uniform(self, index: int) -> float | None:
        """The one number that fills a constant."""
        array = self.analysis.constant(self.value(index))
        is_uniform = array is not None and array.size and (array == array.flat[0]).all()
        return float(array.flat[0]) if array is not None and is_uniform else None

    def listed_axes(self) -> list[int]:
        """From the attribute, or from the constant second input."""
        if not self.has(1):
            return list(self.attributes.get("axes", ()))
        if (axes := self.analysis.constant(self.value(1))) is None:
            raise NotLowerable
        return [int(axis) for axis in axes.flat]

    def from_end(self, axes: Iterable[int], added: int = 0) -> tuple[int, ...]:
        """Negative and sorted: this needs no rank if they are negative already."""
        axes = list(axes)
        need(axes)
        if max(axes) >= 0 or self.analysis.rank(self.value(0)) is not None:
            rank = self.rank() + added
            need(all(-rank <= axis < rank for axis in axes))
            axes = [axis % rank - rank for axis in axes]
        return tuple(sorted(set(axes)))

    def last_axes(self, first: int) -> tuple[int, ...]:
        return tuple(range(self.from_end([first])[0], 0))

    def per_channel(self, index: int) -> Term:
        """A vector, lined up with axis 1 of the first input."""
        need(self.rank(index) == 1 and self.rank() >= 2)
        trailing = tuple(range(2 - self.rank(), 0))
        return term("unsqueeze", self[index], integers=trailing) if trailing else self[index]


Lowering = Callable[[Operands], Term | tuple[Term | None, ...]]
"""The terms of a node's outputs. None for one that a region cannot give."""
