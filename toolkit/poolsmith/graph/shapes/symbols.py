"""A symbol of its own for each dynamic size of a model's inputs.

onnxruntime checks an input's rank and its fixed sizes. It does not check that two sizes with one
name are equal, and it takes a negative size for an unknown one.
"""

import re
from collections import Counter
from collections.abc import Iterable

import onnx_ir as ir

from poolsmith.specs import Dim, Shape

_MARK = "_\N{LATIN LETTER DENTAL CLICK}"
"""Rare, yet fit for an identifier, so that an expression in a marked symbol needs no brackets."""
_NUMBERING = re.compile(rf"{_MARK}\d+")


def separate_symbols(inputs: Iterable[ir.Value]) -> None:
    """The first size of each name keeps it. The others, and those without one, are numbered."""
    seen: Counter[str] = Counter()

    def separated(dim: int | ir.SymbolicDim) -> int | str:
        if isinstance(dim, int) and dim >= 0:
            return dim
        name = "" if isinstance(dim, int) or dim.value == "?" else dim.value or ""
        seen[name] += 1
        return name if name and seen[name] == 1 else f"{name}{_MARK}{seen[name]}"

    for value in inputs:
        if isinstance(value.type, ir.TensorType) and value.shape is not None:
            value.shape = ir.Shape(map(separated, value.shape))
        else:
            value.shape = None  # Nothing checks what is inside a sequence.


def in_declared_symbols(shape: Shape | None) -> Shape | None:
    """The shape in the names that the file gave, for a user to read."""
    return None if shape is None else tuple(map(_declared, shape))


def _declared(dim: Dim) -> Dim:
    if not isinstance(dim, str):
        return dim
    return None if re.search(rf"(?<!\w){_MARK}", dim) else _NUMBERING.sub("", dim)
