"""Runs a model a few nodes at a time, so that its tensors can be seen without all being kept."""

from collections.abc import Collection, Iterator, Mapping
from math import prod

import numpy as np
import onnx_ir as ir

from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.model_under_test import ModelUnderTest

_CHUNK_BYTES = 32 * 2**20
"""The tensors and weights of one session, unless a single node needs more."""
_CHUNK_VALUES = 256


def stream(
    tested: ModelUnderTest, feeds: Feeds, wanted: Collection[ir.Value], *, native: bool
) -> Iterator[tuple[ir.Value, Array]]:
    """Each wanted value with its tensor, in the order of the graph."""
    held = tested.fed(feeds)
    yield from [(value, tensor) for value, tensor in held.items() if value in wanted]

    needed = tested.region([value for value in wanted if value not in held], held)
    values = [out for node in needed.nodes for out in node.outputs if tested.can_expose(out)]
    exposed = {*held, *values}
    reads = [tested.region([value], exposed) for value in values]
    last_use = {read: index for index, region in enumerate(reads) for read in region.inputs}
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
            region = tested.region(outputs, held)
            held.update(zip(outputs, tested.compute(region, held, native=native), strict=True))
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
        if value.shape is None or value.dtype in (None, ir.DataType.STRING):
            return unknown
        sizes = [d if isinstance(d, int) else self._symbols.get(d.value, -1) for d in value.shape]
        if -1 in sizes or value.dtype is None:
            return unknown
        return int(prod(sizes) * value.dtype.itemsize)
