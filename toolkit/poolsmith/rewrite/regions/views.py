"""Operators that only move or repeat cells, which a region folds into its strides."""

from poolsmith.rewrite.regions.operands import Lowering, Operands, need
from poolsmith.rewrite.regions.terms import Term, term


def _transpose(n: Operands) -> Term:
    perm = n.attributes.get("perm") or reversed(range(n.rank()))
    return term("transpose", n.x, integers=tuple(perm))


def _unsqueeze(n: Operands) -> Term:
    axes = n.listed_axes()
    return term("unsqueeze", n.x, integers=n.from_end(axes, added=len(axes)))


def _constant_of_shape(n: Operands) -> Term:
    fill = n.attributes.get("value")
    need(fill is None or fill.size == 1)
    return term("expand", 0 if fill is None else float(fill.item()), n.sizes(0))


VIEWS: dict[str, Lowering] = {
    "ConstantOfShape": _constant_of_shape,
    "Expand": lambda n: term("expand", n.x, n.sizes(1)),
    "Identity": lambda n: n.x,
    "Reshape": lambda n: term(
        "reshape", n.x, n.sizes(1), integers=(n.attributes.get("allowzero", 0),)
    ),
    "Squeeze": lambda n: term("squeeze", n.x, integers=n.from_end(n.listed_axes())),
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
