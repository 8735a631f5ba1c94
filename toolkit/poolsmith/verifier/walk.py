"""The walk along a model, a few nodes at a time, which shows its tensors without keeping all."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from math import prod
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pieces import Tensors, cut

Stop = TypeVar("Stop")

_CHUNK_BYTES = 32 * 2**20
"""The tensors and weights of one session, unless a single node needs more."""
_CHUNK_VALUES = 256


def walk(
    tested: ModelUnderTest,
    feeds: Feeds,
    needs: Mapping[Stop, Collection[ir.Value]],
    notes: dict[ir.Value, Any] | None = None,
    *,
    deployed: bool = False,
) -> Iterator[tuple[Stop, Tensors]]:
    """Each stop in turn, with the tensors of this model that it needs.

    A tensor is let go after the last stop that needs it. So is what the caller has put in `notes`
    on a value, which may be one of another model.
    """
    claims = Counter(value for values in needs.values() for value in values)
    wanted = {value for value in claims if value.graph is tested.model.graph}
    arrivals = stream(tested, feeds, wanted, deployed=deployed)
    held: dict[ir.Value, Array] = {}
    for stop, values in needs.items():
        while not held.keys() >= wanted.intersection(values):
            held.update([next(arrivals)])
        yield stop, held
        claims.subtract(values)
        for value in (value for value in values if not claims[value]):
            held.pop(value, None)
            (notes or {}).pop(value, None)


def stream(
    tested: ModelUnderTest, feeds: Feeds, wanted: Collection[ir.Value], *, deployed: bool = False
) -> Iterator[tuple[ir.Value, Array]]:
    """Each wanted value with its tensor, in the order of the graph."""
    held = tested.fed(feeds)
    yield from [(value, tensor) for value, tensor in held.items() if value in wanted]

    needed = cut(tested, [value for value in wanted if value not in held], held)
    values = [out for node in needed.nodes for out in node.outputs if tested.can_expose(out)]
    exposed = {*held, *values}
    reads = [cut(tested, [value], exposed) for value in values]
    last_use = {read: index for index, piece in enumerate(reads) for read in piece.inputs}
    sizes = _Sizes(held)

    start = 0
    while start < len(values):
        end, total = start, 0
        while end < len(values) and total < _CHUNK_BYTES and end - start < _CHUNK_VALUES:
            total += sum(map(sizes.estimate, (values[end], *reads[end].weights)))
            end += 1
        while end < len(values) and values[end].producer() is values[end - 1].producer():
            end += 1
        outputs = [v for v in values[start:end] if v in wanted or last_use.get(v, 0) >= end]
        if outputs:
            results = cut(tested, outputs, held).run(held, deployed=deployed)
            held.update(zip(outputs, results, strict=True))
        sizes.learn(held)
        yield from ((value, held[value]) for value in outputs if value in wanted)
        held = {value: tensor for value, tensor in held.items() if last_use.get(value, 0) >= end}
        start = end


class _Sizes:
    """Guesses the bytes of a tensor before it is computed."""

    def __init__(self, tensors: Mapping[ir.Value, Array]) -> None:
        self._symbols: dict[str | None, int] = {}
        self._largest = 0
        self.learn(tensors)

    def learn(self, tensors: Mapping[ir.Value, Array]) -> None:
        for value, tensor in tensors.items():
            if not isinstance(tensor, np.ndarray):
                continue
            self._largest = max(self._largest, tensor.nbytes)
            for dim, size in zip(value.shape or (), tensor.shape, strict=False):
                if isinstance(dim, ir.SymbolicDim) and dim.value:
                    self._symbols[dim.value] = size

    def estimate(self, value: ir.Value) -> int:
        # A tensor of unknown size may be far larger than any seen so far.
        unknown = max(self._largest, _CHUNK_BYTES // 32)
        if value.shape is None or value.dtype is None or value.dtype is ir.DataType.STRING:
            return unknown
        sizes = [d if isinstance(d, int) else self._symbols.get(d.value, -1) for d in value.shape]
        return unknown if -1 in sizes else int(prod(sizes) * value.dtype.itemsize)
