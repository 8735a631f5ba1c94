"""Sizes to try for a model's dynamic dimensions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs.declared import Declared, require_known, shape_text
from poolsmith.specs import Dim

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Plan:
    """A size for a dynamic first axis, and one for the others that grows by `step` an axis."""

    batch: int
    other: int
    step: int = 0

    def size(self, axis: int, rank: int) -> int:
        if axis == 0:
            return self.batch if rank > 1 or self.batch > 1 else self.other
        # Volumes would grow too large to run.
        other = self.other if rank < 5 or self.other <= 32 else 32 + self.other % 2
        return other + self.step * (rank - 1 - axis)


VARIED = (Plan(3, 37, 2), Plan(2, 64, 32), Plan(1, 19))
"""Odd and oblong; a multiple of 32, which an encoder with skips needs; and a batch of one."""

TYPICAL = (Plan(1, 128),)

FALLBACKS = (
    *(Plan(batch, other) for other in (224, 256, 32, 8, 3) for batch in (2, 1)),
    *(Plan(size, size) for size in (16, 2, 1)),
    Plan(1, 512),
    Plan(1, 16000),
)
"""For a model that needs a large, a square or a tiny input, or a second of sound."""


def candidate_shapes(
    inputs: Sequence[Declared], given: Mapping[str, Sequence[int]], plans: Sequence[Plan]
) -> Iterator[Shapes]:
    """A shape for every input under each plan, without repeats. Equal names get equal sizes."""
    named = _given_sizes(inputs, given)
    seen = []
    for plan in plans:
        sizes = dict(named)
        shapes = {
            declared.name: tuple(given[declared.name])
            if declared.name in given
            else _planned(declared, plan, sizes)
            for declared in inputs
        }
        if shapes not in seen:
            seen.append(shapes)
            yield shapes


def _given_sizes(inputs: Sequence[Declared], given: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """The named sizes that `given` settles."""
    require_known(given, (declared.name for declared in inputs), "--shape")
    sizes: dict[str, int] = {}
    for declared in inputs:
        if (shape := given.get(declared.name)) is None:
            continue
        if not declared.allows(shape) or min(shape, default=0) < 0:
            raise PoolsmithError(
                f"--shape: input '{declared.name}' cannot be {shape_text(shape)}; "
                f"the model takes {shape_text(declared.shape or ())}"
            )
        dims = zip(declared.shape or (), shape, strict=False)
        sizes |= {dim: size for dim, size in dims if isinstance(dim, str)}
    return sizes


def _planned(declared: Declared, plan: Plan, sizes: dict[str, int]) -> tuple[int, ...]:
    if (shape := declared.shape) is None:
        raise PoolsmithError(
            f"input '{declared.name}' has no declared rank: give it with --shape or --inputs"
        )
    return tuple(_size(dim, plan.size(axis, len(shape)), sizes) for axis, dim in enumerate(shape))


def _size(dim: Dim, planned: int, sizes: dict[str, int]) -> int:
    if not isinstance(dim, str):
        return planned if dim is None else dim
    if dim not in sizes and not dim.isidentifier():
        # Exporters write sums such as "past + length"; any other text is just a name.
        with suppress(ValueError, TypeError):
            computed = ir.SymbolicDim(dim).evaluate(sizes)
            planned = computed if isinstance(computed, int) and computed >= 0 else planned
    return sizes.setdefault(dim, planned)
