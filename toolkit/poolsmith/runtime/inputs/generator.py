"""Seeded samples for one model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import required_inputs
from poolsmith.runtime.inputs.declared import (
    MAX_INPUT_BYTES,
    Declared,
    Feeds,
    TensorSequence,
    declare,
    require_known,
    shape_text,
)
from poolsmith.runtime.inputs.options import InputOptions, Sample
from poolsmith.runtime.inputs.roles import Use, required_sizes, role_of
from poolsmith.runtime.inputs.sizes import Plan, Shapes, candidate_shapes
from poolsmith.runtime.inputs.values import Edge, Kind, at_edge, draw

_SEQUENCE_ITEMS = 3
_MOST_LARGE_INPUTS = 3
_MOST_AIMED_BYTES = 2**24


@dataclass(frozen=True)
class Aim:
    """Where a difference between two models would show, if a sample went there."""

    tensor: str
    rows: Sequence[int]
    """Rows of that table, the most telling first."""
    is_by_position: bool = False
    """Whether the size of an input picks the rows, as in a table of positions."""


class Generator:
    def __init__(
        self, model: ir.Model, options: InputOptions, also_fits: ir.Model | None = None
    ) -> None:
        values = required_inputs(model)
        others = {v.name: declare(v) for v in required_inputs(also_fits)} if also_fits else {}
        self.inputs = [_narrowed(value, others.get(value.name)) for value in values]
        self._roles = {str(value.name): role_of(value) for value in values}
        self._shapes = options.shapes or {}
        self._ranges = options.ranges or {}
        self._seed = options.seed
        require_known(self._ranges, (declared.name for declared in self.inputs), "--range")

    def shapes(self, plans: Sequence[Plan]) -> Iterator[Shapes]:
        return candidate_shapes(self.inputs, self._shapes, plans)

    def bytes(self, shapes: Shapes) -> int:
        return sum(prod(shapes[i.name]) * i.dtype.numpy().itemsize for i in self.inputs)

    def sample(self, shapes: Shapes, kind: Kind) -> Sample:
        sizes = _sizes_text(shapes)
        if self.bytes(shapes) > MAX_INPUT_BYTES:
            raise PoolsmithError(
                f"inputs of {sizes} take more than the {MAX_INPUT_BYTES >> 30} GiB that poolsmith "
                "generates at most: give smaller ones with --shape, or your own with --inputs"
            )
        values = kind if kind is Kind.TIES or len(self._ranges) < len(shapes) else "in range"
        return Sample(f"{values}: {sizes or 'no inputs'}", partial(self._draw, shapes, kind))

    def edges(self, shapes: Shapes) -> Iterator[Sample]:
        """Large values go to one input at a time, since their products would be absurd."""
        signed = self._draw(shapes, Kind.SIGNED)
        free = [i.name for i in self.inputs if i.name not in self._ranges and not i.is_sequence]
        for edge in Edge:
            moved = {name: at_edge(signed[name], edge, self._roles[name]) for name in free}
            moved = {name: values for name, values in moved.items() if values is not None}
            groups = [[name] for name in moved] if edge is Edge.LARGE else [list(moved)]
            for names in filter(None, groups[:_MOST_LARGE_INPUTS]):
                feeds = {**signed, **{name: moved[name] for name in names}}
                yield Sample(f"{edge} in {_sizes_text(shapes, names)}", feeds.copy, edge)

    def aimed(self, shapes: Shapes, aim: Aim) -> Iterator[Sample]:
        """Samples that read those rows: by their indices, or by being long enough."""
        label = f"aimed at row {aim.rows[0]} of '{aim.tensor}'"
        feeds = dict(self._draw(shapes, Kind.SIGNED))
        indices = [
            name
            for name, role in self._roles.items()
            if role.use is Use.INDEX and (role.rows or 0) > aim.rows[0] and name not in self._ranges
        ]
        for name in indices:
            # Different counts of each row, or a sum over them would hide a swap.
            rows = [row for row in aim.rows if row < (self._roles[name].rows or 0)]
            feeds[name] = np.resize(np.array([rows[0], *rows], feeds[name].dtype), shapes[name])
        if indices:
            yield Sample(f"{label}: {_sizes_text(shapes)}", feeds.copy, is_aimed=True)
        longer = next(self.shapes([Plan(1, aim.rows[0] + 1)]))
        if aim.is_by_position and longer != shapes and self.bytes(longer) < _MOST_AIMED_BYTES:
            yield Sample(
                f"{label}: {_sizes_text(longer)}",
                partial(self._draw, longer, Kind.SIGNED),
                is_aimed=True,
            )

    def _draw(self, shapes: Shapes, kind: Kind) -> Feeds:
        rng = np.random.default_rng([self._seed, list(Kind).index(kind)])
        longest = self._sequence_length(shapes)

        def value(i: Declared) -> Any:
            if i.is_optional and kind is Kind.TIES:
                return None
            role, within = self._roles[i.name], self._ranges.get(i.name)
            tensor = partial(
                draw, i, shapes[i.name], role, kind, rng, within=within, longest=longest
            )
            if i.is_sequence:
                return TensorSequence(tensor() for _ in range(_SEQUENCE_ITEMS))
            return tensor()

        return {i.name: value(i) for i in self.inputs}

    def _sequence_length(self, shapes: Shapes) -> int:
        """The size that a length most likely refers to: a dynamic one, else a second axis."""
        dynamic = [
            size
            for i in self.inputs
            for dim, size in zip((i.shape or ())[1:], shapes[i.name][1:], strict=False)
            if not isinstance(dim, int)
        ]
        second = [shape[1] for shape in shapes.values() if len(shape) > 1]
        return max(1, min(dynamic or second, default=4))


def _sizes_text(shapes: Mapping[str, Sequence[int]], names: Sequence[str] = ()) -> str:
    return ", ".join(f"{name} {shape_text(shapes[name])}" for name in names or shapes)


def _narrowed(value: ir.Value, other: Declared | None) -> Declared:
    declared = declare(value)
    if declared.shape is not None:
        sizes = required_sizes(value)
        implied = tuple(map(sizes.get, range(len(declared.shape))))
        declared = declared.narrowed(replace(declared, shape=implied))
    return declared.narrowed(other) if other else declared
