"""Expressions over a region's primitives. Equal ones are one object, and are computed once."""

from dataclasses import dataclass
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from poolsmith.operators.regions.primitives import FOLDS

Operand: TypeAlias = "Term | float"


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    operands: tuple["Term", ...]
    integers: tuple[int, ...]
    is_reduced: bool
    """Whether it follows from reductions and constants alone, and so is likely to be small."""

    @property
    def number(self) -> float | None:
        if self.name != "constant":
            return None
        return float(np.array(self.integers[0], np.uint32).view(np.float32))

    def __add__(self, other: Operand) -> "Term":
        return term("add", self, other)

    def __sub__(self, other: Operand) -> "Term":
        return term("sub", self, other)

    def __mul__(self, other: Operand) -> "Term":
        return term("mul", self, other)

    def __truediv__(self, other: Operand) -> "Term":
        return term("div", self, other)

    def __rtruediv__(self, other: float) -> "Term":
        return term("div", other, self)

    def __neg__(self) -> "Term":
        return term("neg", self)


_TERMS: WeakValueDictionary[object, Term] = WeakValueDictionary()


def term(name: str, *operands: Operand, integers: tuple[int, ...] = ()) -> Term:
    terms = tuple(each if isinstance(each, Term) else constant(each) for each in operands)
    if (known := _TERMS.get(key := (name, terms, integers))) is None:
        is_reduced = name in FOLDS or (name != "input" and all(t.is_reduced for t in terms))
        known = _TERMS[key] = Term(*key, is_reduced)
    return known


def constant(value: float) -> Term:
    with np.errstate(over="ignore"):
        return term("constant", integers=(int(np.float32(value).view(np.uint32)),))


def reshape(x: Term, *sizes: int) -> Term:
    return term("reshape", x, term("sizes", integers=sizes), integers=(0,))
