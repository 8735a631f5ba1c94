"""The samples that a model is run on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs.declared import MAX_INPUT_BYTES, Feeds
from poolsmith.runtime.inputs.generator import Aim, Generator
from poolsmith.runtime.inputs.options import InputOptions, Sample, Skipped
from poolsmith.runtime.inputs.sizes import FALLBACKS, TYPICAL, VARIED, Shapes
from poolsmith.runtime.inputs.supplied import Note, ignore, read_feeds
from poolsmith.runtime.inputs.values import Kind

Result = TypeVar("Result")


def supplied_feeds(model: ir.Model, options: InputOptions) -> Iterator[Feeds]:
    """The feeds of every sample that the user gave."""
    return (read_feeds(stored, model, ignore) for stored in options.sources)


def accepted_samples(
    model: ir.Model,
    options: InputOptions,
    run: Callable[[Feeds], Result],
    skipped: list[Skipped],
    *,
    also_fits: ir.Model | None = None,
    edges: bool = False,
    aims: Iterable[Aim] = (),
    note: Note = ignore,
) -> Iterator[tuple[Sample, Feeds, Result]]:
    """Each sample that `run` accepts, with its result. The others are added to `skipped`.

    The first size that works gets every kind of values; each further size gets one. Then come
    the samples that are aimed, and those on the `edges`, unless the user has supplied any.
    """
    if options.sources:
        for stored in options.sources:
            sample = Sample(stored.label, partial(read_feeds, stored, model, note))
            feeds = sample.feeds()
            try:
                result = run(feeds)
            except PoolsmithError as error:
                raise PoolsmithError(f"{sample.label}: {error}") from error
            yield sample, feeds, result
        return

    generator = Generator(model, options, also_fits)
    sizes: list[Shapes] = []
    for shapes in generator.shapes(VARIED + FALLBACKS):
        if (skipped or sizes) and generator.bytes(shapes) > MAX_INPUT_BYTES:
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
            if sizes:
                break
        sizes += [shapes] if accepted else []
        if len(sizes) == len(VARIED):
            break
    if not sizes:
        raise _all_rejected(skipped)

    aimed = (sample for aim in aims for sample in generator.aimed(sizes[0], aim))
    for sample in chain(aimed, generator.edges(sizes[0]) if edges else ()):
        feeds = sample.feeds()
        try:
            result = run(feeds)
        except PoolsmithError:
            continue  # These are beyond what a model has to accept.
        yield sample, feeds, result


def typical_feeds(model: ir.Model, options: InputOptions, run: Callable[[Feeds], object]) -> Feeds:
    """One sample to time the model on: the first supplied one, else the first that `run` accepts.

    Dynamic sizes that the user leaves open become a batch of 1 and 128 on other axes.
    """
    if options.sources:
        return next(accepted_samples(model, options, run, []))[1]
    generator = Generator(model, options)
    skipped: list[Skipped] = []
    for shapes in generator.shapes(TYPICAL + FALLBACKS):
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


def _all_rejected(skipped: Sequence[Skipped]) -> PoolsmithError:
    return PoolsmithError(
        "the model rejected every generated input: give its own with --inputs, or say more with "
        f"--shape and --range. The first was {skipped[0].sample}: {skipped[0].reason}"
    )
