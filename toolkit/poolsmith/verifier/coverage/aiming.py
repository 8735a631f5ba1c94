"""Turns the constants of two graphs into samples, as a fuzzer does with those of a program."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice, product
from math import ceil, floor, inf

import numpy as np
import onnx_ir as ir

from poolsmith.graph import required_inputs
from poolsmith.runtime.inputs import Aim
from poolsmith.runtime.inputs.decisions import Decision
from poolsmith.runtime.inputs.origins import Origin, origin_of
from poolsmith.runtime.inputs.roles import ORDERINGS, Use, count_of, role_of
from poolsmith.runtime.inputs.spans import Column, Scalar, Span
from poolsmith.verifier.coverage.branches import conditions
from poolsmith.verifier.coverage.constants import Constants
from poolsmith.verifier.coverage.dependence import Follows
from poolsmith.verifier.coverage.limits import Limit
from poolsmith.verifier.coverage.targets import Box, Target
from poolsmith.verifier.coverage.trees import is_ensemble, leaves

_MOST_REASONS = 8
_MOST_LEADS = 6
_MOST_LEAVES = 256
_MOST_SETTINGS = 16
_USUAL_LENGTH = 19
"""Every model with a dynamic length is tried at this one or more."""
_LONGEST_UNCHANGED = 2048
_STRIDES = (1, 8, 320)
"""How much shorter than the input a sequence may be, where a window is laid over it."""
_NEAR = 0.01
_UNSEEN = "a value that no table has"

_Place = tuple[ir.Value, Box]
_Key = tuple[str, Column]


def value_aims(targets: Mapping[str, Sequence[Target]]) -> Iterator[Aim]:
    """For targets by what they are. Past the first few, they share their samples."""
    groups = sorted(targets.items(), key=lambda group: not group[1][0].is_required)
    rest = [target for _, group in groups[_MOST_REASONS:] for target in group]
    for reason, group in (*groups[:_MOST_REASONS], ("the other constants that differ", rest)):
        worthwhile = (t for t in group if t.is_required or _is_direct(t.value))
        places = ((t.value, t.box) for t in worthwhile if t.axis is None)
        yield from _aims(reason, places)


def lengths_for(target: Target) -> list[int]:
    if not target.length:
        return []
    if target.is_required:
        return [target.length * stride for stride in _STRIDES]
    return [target.length] if target.length > _USUAL_LENGTH else []


def usual_aims(sides: Sequence[Constants], *, is_rounded: bool) -> Iterator[Aim]:
    """At all that the models test their inputs for, whether it differs or not."""
    places: list[_Place] = []
    lengths: dict[int, None] = {}
    for side in sides:
        deciding = conditions(side.model)
        for decision in side.all:
            decides = decision.node in deciding
            if side.is_by_length(decision):
                lengths |= dict.fromkeys(
                    _lengths(decision, side.follows[decision.operand], decides)
                )
            is_on_values = side.follows[decision.operand] is Follows.VALUES
            if not is_on_values or isinstance(decision, Limit) or decision.node.op_type == "Where":
                continue
            spans: Iterable[Span] = decision.spans if decides else ()
            if _is_direct(decision.operand, decision.column):
                spans = _around(decision, is_rounded)
            places += ((decision.operand, {decision.column: span}) for span in spans)
    for node in filter(is_ensemble, sides[0].model.graph.all_nodes()):
        if (x := node.inputs[0]) is not None:
            places += ((x, box) for box in islice(leaves(node), _MOST_LEAVES))
    yield from _aims("what the inputs are compared with", places, _flags(sides[0].model))
    for length in islice(lengths, _MOST_LEADS):
        yield Aim(f"a length of {length}", length=length)


def _lengths(decision: Decision, follows: Follows, decides: bool) -> list[int]:
    """A size is tried on both sides of its bound, and a count of positions past it."""
    if decision.node.op_type not in {*ORDERINGS, "Equal"} or not isinstance(decision.constant, int):
        return []
    c = abs(decision.constant)
    if follows is Follows.SIZES and decision.constant > 0 and (decides or c > _USUAL_LENGTH):
        return [length for length in (c + 1, c, c - 1) if length]
    return [c + 2] if c >= _USUAL_LENGTH and (decides or c <= _LONGEST_UNCHANGED) else []


def _around(decision: Decision, is_rounded: bool) -> Iterator[Span]:
    """Far from the constant, near it, and at it. Rounding may carry a near value across."""
    c = decision.constant
    if isinstance(c, str):
        yield Span.at(_UNSEEN)
    elif c != c or decision.node.op_type == "Imputer":
        yield Span.at(c)
    elif decision.is_choice:
        yield from () if decision.node.domain else (Span.at(c), Span(high=c))
    else:
        yield from decision.spans
        origin = origin_of(decision.operand, decision.column)
        if isinstance(c, int) or not is_rounded:
            step = 1 if isinstance(c, int) else abs(c) * _NEAR
            is_exact = origin is not None and origin.is_plain
            yield from map(Span.at, [c - step, c + step, c][: 2 + is_exact])


def _flags(model: ir.Model) -> dict[_Key, list[Scalar | None]]:
    flags = (value for value in required_inputs(model) if role_of(value).use is Use.FLAG)
    return {(str(value.name), None): [True, False] for value in flags}


def _aims(
    reason: str, places: Iterable[_Place], flags: Mapping[_Key, list[Scalar | None]] | None = None
) -> Iterator[Aim]:
    """Samples with a row in each box. Those that an input leads to directly share their samples."""
    columns: dict[_Key, list[Scalar | None]] = defaultdict(list)
    tensors: dict[_Key, list[Scalar | None]] = defaultdict(list)
    scalars: dict[_Key, list[Scalar | None]] = defaultdict(list)
    leads: list[tuple[_Key, Scalar]] = []
    origins, rows = cache(_free_origin), 0
    for value, box in places:
        is_row = None not in box
        found = ((origins(value, column), span) for column, span in box.items())
        for origin, point in _points([(origin, span) for origin, span in found if origin]):
            key = str(origin.input.name), origin.column
            if not origin.is_direct or (point != point and not is_row):
                leads.append((key, point))
            elif is_row:
                columns[key] = [*_padded(columns[key], rows), point]
            else:
                (scalars if count_of(origin.input) == 1 else tensors)[key].append(point)
        rows += is_row
    if columns:
        cells = {key: _padded(points, rows) for key, points in columns.items()}
        yield Aim(reason, cells, rows=rows)
    for key, points in tensors.items():
        # The first comes twice, or a sum over the tensor would hide a swap of two.
        yield Aim(reason, {key: [points[0], *dict.fromkeys(points), None]})
    if scalars or len(flags or ()) > 1:
        yield Aim(reason, _combined({**(flags or {}), **scalars}))
    for key, point in islice(dict.fromkeys(leads), _MOST_LEADS):
        # NaN goes among ordinary values. It takes a whole input to move a tensor further in.
        yield Aim(
            reason,
            {key: [point] if point == point else [point, None, None, None, None]},
            is_edge=True,
        )


def _combined(choices: Mapping[_Key, Sequence[Scalar | None]]) -> dict[_Key, list[Scalar | None]]:
    """Each value of each scalar, and then their combinations, since branches nest."""
    lists = [[*dict.fromkeys(values)] for values in choices.values()]
    each = (tuple(x[turn % len(x)] for x in lists) for turn in range(max(map(len, lists))))
    rows = [*dict.fromkeys(chain(each, islice(product(*lists), _MOST_SETTINGS)))]
    return {key: [row[place] for row in rows] for place, key in enumerate(choices)}


def _padded(points: Sequence[Scalar | None], count: int) -> list[Scalar | None]:
    return [*points[:count], *[None] * (count - len(points))]


def _is_direct(value: ir.Value, column: Column = None) -> bool:
    return (origin := origin_of(value, column)) is not None and origin.is_direct


def _free_origin(value: ir.Value, column: Column) -> Origin | None:
    """Masks and lengths have samples of their own, and only plain data can be a lead."""
    if not (origin := origin_of(value, column)):
        return None
    role = role_of(origin.input)
    is_bound = role.use in (Use.MASK, Use.AXES, Use.LENGTH) and count_of(origin.input) != 1
    is_free = not is_bound if origin.is_direct else role.is_data
    return origin if is_free else None


def _points(demands: Sequence[tuple[Origin, Span]]) -> Iterator[tuple[Origin, Scalar]]:
    """A value for each input. Several columns may come from one category, and must agree on it."""
    for origin, span in demands:
        if not origin.categories:
            yield origin, _point(origin, span)
            continue
        ruled_out = {
            key
            for other, bounds in demands
            if (other.input, other.column) == (origin.input, origin.column)
            for key, code in other.categories
            if not bounds.holds(np.asarray(code))
        }
        yield from islice(((origin, k) for k, _ in origin.categories if k not in ruled_out), 1)


def _point(origin: Origin, span: Span) -> Scalar:
    point, dtype = origin.value_for(span.middle), origin.input.dtype
    if isinstance(point, str) or span.is_missing or dtype is None or not dtype.is_integer():
        return point
    # A whole number has to stay on the span's side of its bound.
    is_below = (span.low == -inf) == (origin.gain > 0)
    return round(point) if span.low == span.high else floor(point) if is_below else ceil(point)
