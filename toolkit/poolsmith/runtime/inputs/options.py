"""What the user says about the inputs, and what a sample is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isfinite

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs.declared import Feeds
from poolsmith.runtime.inputs.files import Sources, Stored, stored_samples
from poolsmith.runtime.inputs.state import StatePairs
from poolsmith.runtime.inputs.values import Edge, Range


@dataclass(frozen=True)
class InputOptions:
    """What the user says about the inputs. Supplied ones replace all generated ones."""

    inputs: Sources = None
    shapes: Mapping[str, Sequence[int]] | None = None
    ranges: Mapping[str, Range] | None = None
    seed: int = 0
    state: StatePairs = None

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise PoolsmithError(f"the seed cannot be negative, got {self.seed}")
        for name, (low, high) in (self.ranges or {}).items():
            if not (low <= high and isfinite(high - low)):
                raise PoolsmithError(f"--range: '{name}' cannot run from {low:g} to {high:g}")

    @cached_property
    def sources(self) -> Sequence[Stored]:
        """The supplied samples, with folders listed."""
        return stored_samples(self.inputs)


@dataclass(frozen=True)
class Sample:
    """One set of inputs. It is made anew on each call, so a list of samples takes no memory."""

    label: str
    feeds: Callable[[], Feeds] = field(repr=False)
    edge: Edge | None = None
    is_aimed: bool = False
    settings: str = ""
    """The generated scalars and lengths, as text."""


@dataclass(frozen=True)
class Skipped:
    """A generated sample that the model rejected."""

    sample: str
    reason: str
