"""Thresholds, categories and lengths that only one of the two models has."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.runtime.inputs.decisions import (
    Decision,
    Span,
    constant_of,
    decisions,
    origin_of,
    scalar_text,
)
from poolsmith.runtime.inputs.roles import ORDERINGS
from poolsmith.verifier.coverage.dependence import Follows, dependence
from poolsmith.verifier.coverage.targets import Target, scope_of
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.result import NodeInfo

_UNBOUNDED = 2**31 - 1
"""An integer this large stands for "no limit"."""
_UNBOUNDED_REAL = 1e30
_SHIFTS = ("Add", "Sub", "Div", "Mod")


@dataclass(frozen=True)
class Limit(Decision):
    """A decision on the size of one of the operand's axes."""

    axis: int = 0


class Constants:
    """Those that one model holds its tensors and their sizes against."""

    def __init__(self, tested: ModelUnderTest) -> None:
        self.label, self.model = tested.label, tested.model
        self.follows: Mapping[ir.Value, Follows] = dependence(tested.model)
        nodes = list(tested.model.graph.all_nodes())
        self.ops = {node.op_type for node in nodes} - {"Constant", "Identity"}
        found = (*decisions(tested.model), *(d for node in nodes for d in self._others(node)))
        self.all = [d for d in found if self.follows[d.operand] and not _is_unbounded(d)]

    @cached_property
    def keys(self) -> set[Hashable]:
        return set(map(_key, self.all))

    def not_in(self, other: "Constants") -> list[Decision]:
        return [decision for decision in self.all if _key(decision) not in other.keys]

    def is_by_length(self, decision: Decision) -> bool:
        """Whether a longer or shorter input moves its operand, such as a count of tokens."""
        operand = decision.operand
        if isinstance(decision, Limit) or self.follows[operand] < Follows.VALUES:
            return True
        origin = origin_of(operand)
        is_count = isinstance(decision.constant, int) and decision.node.op_type in ORDERINGS
        return is_count and not (origin and origin.is_direct)

    def differences(self, other: "Constants", *, is_rounded: bool) -> Iterator[Target]:
        """If `is_rounded`, one model is a copy in a lower precision, which moves real bounds."""
        rivals: dict[str, list[Decision]] = {}
        for decision in other.not_in(self):
            rivals.setdefault(decision.node.op_type, []).append(decision)
        for decision in self.not_in(other):
            if is_rounded and isinstance(decision.constant, float):
                continue
            alike, follows = rivals.get(decision.node.op_type, []), self.follows[decision.operand]
            # An operator that this model lacks may hold the constant, as HardSwish holds a 6.
            is_dropped = other.ops <= self.ops and follows is Follows.VALUES
            is_window = follows is Follows.POSITIONS and not isinstance(decision, Limit)
            is_required = (
                bool(alike) or is_window or (is_dropped and not isinstance(decision, Limit))
            )
            for target in self.targets(decision, alike):
                yield replace(target, is_required=is_required and target.is_required)

    def targets(self, decision: Decision, rivals: list[Decision]) -> Iterator[Target]:
        node, constant = decision.node, decision.constant
        named = decision.outcome if node.op_type == "Where" else constant
        what = f"the constant {scalar_text(named)} of {NodeInfo.of(node)} in {self.label}"  # type: ignore[arg-type]
        axis = decision.axis if isinstance(decision, Limit) else None
        length = None
        if self.is_by_length(decision) and not isinstance(constant, str) and constant == constant:
            length = int(abs(constant)) + 2 * (decision.spans != (Span.at(constant),))
        # Shape arithmetic has many a -1, 0 or 1 that tells nothing.
        is_telling = length is None or (not isinstance(constant, str) and abs(constant) > 1)
        for span in _between(decision, rivals) or decision.spans:
            yield Target(
                what,
                scope_of(node),
                decision.operand,
                {decision.column: span},
                axis,
                length,
                is_telling,
            )

    def _others(self, node: ir.Node) -> Iterator[Decision]:
        """Constants that act only past some length, and what a Where puts in."""
        op, x = node.op_type, next(iter(node.inputs), None)
        if x is None:
            return
        if op == "Where" and self.follows[x] is Follows.VALUES:
            for is_taken, fill in zip((True, False), node.inputs[1:], strict=True):
                if (number := constant_of(fill, most=1)) is not None:
                    yield Decision(node, x, is_taken, (Span.at(is_taken),), number.item())
        elif op in _SHIFTS:
            for counted, other in (node.inputs, node.inputs[::-1]):
                is_counted = counted is not None and self.follows[counted] is Follows.POSITIONS
                if counted and is_counted and (c := _integer(other)):
                    yield Decision(node, counted, c, (Span(low=c - 1),))
        elif op == "Trilu" and (c := _integer([*node.inputs, None][1])):
            yield Limit(node, x, c, (Span(low=c),), axis=-1)
        elif op == "Slice" and len(node.inputs) > 2:
            yield from _slice_limits(node, x)
        for name, c in attributes_of(node).items() if op.endswith("Attention") else ():
            if "window" in name and isinstance(c, int) and c > 0:
                yield Limit(node, x, c, (Span(low=c),), axis=1)
        if op in ("Gather", "Slice") and not self.follows[x]:
            yield from self._table_limit(node, x)

    def _table_limit(self, node: ir.Node, table: ir.Value) -> Iterator[Limit]:
        """The length of a table of positions."""
        by = max((self.follows[value] for value in node.inputs if value), default=0)
        sizes = [dim for dim in table.shape or () if isinstance(dim, int) and dim > 1]
        if sizes and by in (Follows.SIZES, Follows.POSITIONS):
            is_gather = node.op_type == "Gather"
            measured = node.inputs[1] if is_gather else node.outputs[0]
            axis = -1 if is_gather else list(table.shape or ()).index(sizes[0])
            if measured is not None:
                yield Limit(node, measured, sizes[0], (Span.at(sizes[0]),), axis=axis)


def _slice_limits(node: ir.Node, x: ir.Value) -> Iterator[Limit]:
    starts, ends, axes = (constant_of(value) for value in [*node.inputs, None][1:4])
    for bounds in (bounds for bounds in (starts, ends) if bounds is not None):
        places = range(bounds.size) if axes is None else axes.tolist()
        for axis, bound in zip(places, bounds.tolist(), strict=False):
            if x.shape is not None and -len(x.shape) <= axis < len(x.shape):
                # A size that inference has lost may well be fixed.
                dim = x.shape[axis]
                if not isinstance(dim, int) and (
                    bound < 0 or "unk__" not in (dim.value or "unk__")
                ):
                    yield Limit(node, x, abs(bound), (Span(low=abs(bound)),), axis=axis)


def _integer(value: ir.Value | None) -> int:
    number = constant_of(value, most=1)
    return abs(number.item()) if number is not None and number.dtype.kind == "i" else 0


def _is_unbounded(decision: Decision) -> bool:
    c = decision.constant
    most = _UNBOUNDED if isinstance(c, int) else _UNBOUNDED_REAL
    return not isinstance(c, str) and abs(c) >= most and not decision.node.domain


def _key(decision: Decision) -> Hashable:
    """Numbers that differ only by their type, or by float32's rounding, are the same."""
    return tuple(
        f"{x:.5e}" if isinstance(x, float) or (isinstance(x, int) and abs(x) < 10**5) else x
        for x in (decision.constant, decision.outcome, decision.column)
    )


def _between(decision: Decision, rivals: list[Decision]) -> list[Span]:
    """Two thresholds act differently only on the values between them."""
    own = decision.constant
    others = [c for rival in rivals if isinstance(c := rival.constant, float)]
    if not isinstance(own, float) or len(decision.spans) < 2 or not others or own != own:
        return []
    return [Span(*sorted((own, min(others, key=lambda c: abs(c - own)))))]
