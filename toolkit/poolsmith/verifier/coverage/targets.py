"""A part of a model that some sample has to reach."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from poolsmith.runtime.inputs.origins import origin_of
from poolsmith.runtime.inputs.spans import Column, Span
from poolsmith.specs import Array

Box = Mapping[Column, Span]
"""Where the columns of one row lie. The column None is any value of the tensor."""


@dataclass(frozen=True, eq=False)
class Target:
    what: str
    """Such as "the constant 40 of Greater 'hot' in A"."""
    scope: ir.Graph
    """The graph that has to run, with a row of the value in the box."""
    value: ir.Value
    box: Box
    axis: int | None = None
    """If given, it is the size of this axis that has to lie in the box."""
    length: int | None = None
    """How long the inputs would have to be, if their lengths decide and not their values."""
    is_required: bool = True
    """Otherwise it is aimed at, but is no reason to doubt the verdict."""
    advice: str | None = None

    def is_met_by(self, tensor: Array) -> bool:
        tensor = tensor if self.axis is None else np.array(tensor.shape[self.axis :][:1])
        if not tensor.size:
            return False
        rows = tensor.reshape(-1, 1 if None in self.box or not tensor.ndim else tensor.shape[-1])
        inside = np.ones(len(rows), bool)
        for column, span in self.box.items():
            inside &= span.holds(rows[:, min(column or 0, rows.shape[1] - 1)])
        return bool(inside.any())

    def __str__(self) -> str:
        return f"{self.what}, which takes {self.advice or self._needs()}"

    def _needs(self) -> str:
        if self.length:
            return f"a sample with a length of {self.length:,} or so"
        if self.axis is not None:
            return f"a sample in which the size of '{self.value.name}' is {self.box[None]}"
        if self.value.dtype is ir.DataType.BOOL and None in self.box:
            return f"a sample in which {name_of(self.value)} is {str(self.box[None].low).lower()}"
        parts = (f"{name_of(self.value, column)} is {span}" for column, span in self.box.items())
        return f"a sample in which {' and '.join(parts) or f'{name_of(self.value)} has a row'}"


def name_of(value: ir.Value, column: Column = None) -> str:
    """In terms of an input, if the tensor is that input or a part of it."""
    origin = origin_of(value, column)
    if origin and origin.is_plain:
        value, column = origin.input, origin.column
    return f"'{value.name}'" if column is None else f"column {column} of '{value.name}'"


def scope_of(node: ir.Node) -> ir.Graph:
    assert isinstance(node.graph, ir.Graph)
    return node.graph
