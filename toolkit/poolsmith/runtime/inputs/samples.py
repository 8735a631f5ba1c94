"""The samples that a model is run on."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite, prod
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import required_inputs
from poolsmith.runtime.inputs.declared import (
    MAX_INPUT_BYTES,
    Declared,
    Feeds,
    declare,
    require_known,
    shape_text,
)
from poolsmith.runtime.inputs.roles import required_sizes, role_of
from poolsmith.runtime.inputs.sizes import FALLBACKS, TYPICAL, VARIED, Shapes, candidate_shapes
from poolsmith.runtime.inputs.supplied import InputSource, read_feeds
from poolsmith.runtime.inputs.values import Kind, Range, draw

Result = TypeVar("Result")


@dataclass(frozen=True)
class InputOptions:
    """What the user says about the inputs. Supplied ones replace all generated ones."""

    inputs: InputSource | Sequence[InputSource] | None = None
    shapes: Mapping[str, Sequence[int]] | None = None
    ranges: Mapping[str, Range] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise PoolsmithError(f"the seed cannot be negative, got {self.seed}")
        for name, (low, high) in (self.ranges or {}).items():
            if not (low <= high and isfinite(high - low)):
                raise PoolsmithError(f"--range: '{name}' cannot run from {low:g} to {high:g}")

    @property
    def sources(self) -> Sequence[InputSource]:
        if isinstance(self.inputs, str | os.PathLike | Mapping):
            return [self.inputs]
        return self.inputs or []


@dataclass(frozen=True)
class Sample:
    """One set of inputs. It is made anew on each call, so a list of samples takes no memory."""

    label: str
    feeds: Callable[[], Feeds] = field(repr=False)


@dataclass(frozen=True)
class Skipped:
    """A generated sample that the model rejected."""

    sample: str
    reason: str


def accepted_samples(
    model: ir.Model,
    options: InputOptions,
    run: Callable[[Feeds], Result],
    skipped: list[Skipped],
    *,
    also_fits: ir.Model | None = None,
) -> Iterator[tuple[Sample, Feeds, Result]]:
    """Each sample that `run` accepts, with its result. The others are added to `skipped`.

    The first size that works gets every kind of values; each further size gets one.
    """
    if options.sources:
        for sample in _supplied(model, options):
            feeds = sample.feeds()
            try:
                result = run(feeds)
            except PoolsmithError as error:
                raise PoolsmithError(f"{sample.label}: {error}") from error
            yield sample, feeds, result
        return

    generator = _Generator(model, options, also_fits)
    sizes_accepted = 0
    for shapes in candidate_shapes(generator.inputs, options.shapes or {}, VARIED + FALLBACKS):
        if (skipped or sizes_accepted) and generator.bytes(shapes) > MAX_INPUT_BYTES:
            continue
        accepted = False
        for kind in Kind:
            sample = generator.sample(shapes, kind)
            feeds = sample.feeds()
            try:
                result = run(feeds)
            except PoolsmithError as error:
                skipped.append(Skipped(sample.label, str(error)))
                if kind is Kind.UNIT and not accepted:
                    break
                continue
            accepted = True
            yield sample, feeds, result
            if sizes_accepted:
                break
        sizes_accepted += accepted
        if sizes_accepted == len(VARIED):
            return
    if not sizes_accepted:
        raise _all_rejected(skipped)


def typical_feeds(model: ir.Model, options: InputOptions, run: Callable[[Feeds], object]) -> Feeds:
    """One sample to time the model on: the first supplied one, else the first that `run` accepts.

    Dynamic sizes that the user leaves open become a batch of 1 and 128 on other axes.
    """
    if options.sources:
        return next(accepted_samples(model, options, run, []))[1]
    generator = _Generator(model, options)
    skipped: list[Skipped] = []
    for shapes in candidate_shapes(generator.inputs, options.shapes or {}, TYPICAL + FALLBACKS):
        if skipped and generator.bytes(shapes) > MAX_INPUT_BYTES:
            continue
        for kind in (Kind.SIGNED, Kind.UNIT):
            sample = generator.sample(shapes, kind)
            feeds = sample.feeds()
            try:
                run(feeds)
            except PoolsmithError as error:
                skipped.append(Skipped(sample.label, str(error)))
            else:
                return feeds
    raise _all_rejected(skipped)


class _Generator:
    def __init__(
        self, model: ir.Model, options: InputOptions, also_fits: ir.Model | None = None
    ) -> None:
        values = required_inputs(model)
        others = {v.name: declare(v) for v in required_inputs(also_fits)} if also_fits else {}
        self.inputs = [_narrowed(value, others.get(value.name)) for value in values]
        self._roles = [role_of(value) for value in values]
        self._ranges = options.ranges or {}
        self._seed = options.seed
        require_known(self._ranges, (declared.name for declared in self.inputs), "--range")

    def bytes(self, shapes: Shapes) -> int:
        return sum(prod(shapes[i.name]) * i.dtype.numpy().itemsize for i in self.inputs)

    def sample(self, shapes: Shapes, kind: Kind) -> Sample:
        sizes = ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items())
        if self.bytes(shapes) > MAX_INPUT_BYTES:
            raise PoolsmithError(
                f"inputs of {sizes} take more than the {MAX_INPUT_BYTES >> 30} GiB that poolsmith "
                "generates at most: give smaller ones with --shape, or your own with --inputs"
            )
        values = kind if kind is Kind.TIES or len(self._ranges) < len(shapes) else "in range"
        return Sample(f"{values}: {sizes or 'no inputs'}", partial(self._draw, shapes, kind))

    def _draw(self, shapes: Shapes, kind: Kind) -> Feeds:
        rng = np.random.default_rng([self._seed, list(Kind).index(kind)])
        longest = self._sequence_length(shapes)
        return {
            i.name: draw(
                i, shapes[i.name], role, kind, rng, within=self._ranges.get(i.name), longest=longest
            )
            for i, role in zip(self.inputs, self._roles, strict=True)
        }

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


def _narrowed(value: ir.Value, other: Declared | None) -> Declared:
    declared = declare(value)
    if declared.shape is not None:
        sizes = required_sizes(value)
        implied = tuple(map(sizes.get, range(len(declared.shape))))
        declared = declared.narrowed(replace(declared, shape=implied))
    return declared.narrowed(other) if other else declared


def _supplied(model: ir.Model, options: InputOptions) -> Iterator[Sample]:
    for number, source in enumerate(options.sources, start=1):
        label = f"supplied sample {number}" if isinstance(source, Mapping) else os.fspath(source)
        yield Sample(label, partial(read_feeds, source, model, label))


def _all_rejected(skipped: Sequence[Skipped]) -> PoolsmithError:
    return PoolsmithError(
        "the model rejected every generated input: give its own with --inputs, or say more with "
        f"--shape and --range. The first was {skipped[0].sample}: {skipped[0].reason}"
    )
