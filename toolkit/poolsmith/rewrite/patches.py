"""New nodes, written as expressions over the values of a graph that is not changed yet."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import onnx_ir as ir

from poolsmith.operators import DOMAIN
from poolsmith.specs import Array, Shape

Operand: TypeAlias = "ir.Value | Call | Output | Array"
"""A value of the graph, the first or another result of a new node, or a new constant."""

Patch: TypeAlias = Mapping[ir.Value, Operand]
"""New definitions for values of the graph. Nodes that nothing needs afterwards are removed."""


class OwnBody(Protocol):
    """The stock body of a call whose operator has none of its own."""

    @property
    def output_count(self) -> int: ...

    @property
    def structure(self) -> Hashable: ...

    def function(self, name: str, opset: int) -> ir.Function: ...


@dataclass(frozen=True, eq=False, slots=True)
class Call:
    """A node to be."""

    domain: str
    op_type: str
    inputs: tuple[Operand, ...]
    attributes: Mapping[str, Any]
    result: tuple[ir.DataType | None, Shape | None] = (None, None)
    body: OwnBody | None = None

    def giving(self, dtype: ir.DataType | None, shape: Shape | None) -> Self:
        """Declares results that replace no value. onnxruntime cannot infer them for our kernels."""
        return replace(self, result=(dtype, shape))


@dataclass(frozen=True, slots=True)
class Output:
    call: Call
    index: int


def stock(op_type: str, *inputs: Operand, **attributes: Any) -> Call:
    return Call("", op_type, inputs, attributes)


def native(operator: str, *inputs: Operand, **attributes: Any) -> Call:
    return Call(DOMAIN, operator, inputs, attributes)


def integers(values: Iterable[int]) -> Array:
    return np.array(list(values), np.int64)


def real(value: float) -> Array:
    return np.array(value, np.float32)


def parts_of(operands: Iterable[Operand]) -> Iterator[Call | ir.Value]:
    """Every call in these expressions, and every value that they read, each once."""
    pending, seen = list(operands), set()
    while pending:
        operand = pending.pop()
        part = operand.call if isinstance(operand, Output) else operand
        if isinstance(part, np.ndarray) or part in seen:
            continue
        seen.add(part)
        yield part
        if isinstance(part, Call):
            pending.extend(part.inputs)
