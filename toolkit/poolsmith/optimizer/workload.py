"""The inputs and the thread count that a model is measured at."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import all_nodes, copy_model, infer_shapes
from poolsmith.graph.randomness import draws_random_numbers, pin_seeds
from poolsmith.operators import DOMAIN
from poolsmith.runtime.inputs import InputOptions, InputSource, typical_feeds
from poolsmith.runtime.profile import Profile, profile
from poolsmith.runtime.sessions import Feed, open_session, run
from poolsmith.runtime.timing import Contender, contender

Inputs = InputSource | Sequence[InputSource] | None
Shapes = Mapping[str, Sequence[int]] | None
Ranges = Mapping[str, tuple[float, float]] | None
Progress = Callable[[str], object]


def calls_library(model: ir.Model) -> bool:
    return any(node.domain == DOMAIN for node in all_nodes(model))


@dataclass(frozen=True)
class Workload:
    feed: Feed
    threads: int
    open_seconds: float
    run_seconds: float
    """Of the first run. These two only size the default budget."""

    @classmethod
    def of(cls, model: ir.Model, options: InputOptions, threads: int) -> Self:
        """The user's first sample, or a generated one that the model accepts."""
        if threads < 1:
            raise PoolsmithError(f"threads must be 1 or more, got {threads}")
        typed = copy_model(model)
        infer_shapes(typed)
        started = time.perf_counter()
        opened = open_session(model, library=calls_library(model), threads=threads)
        open_seconds, run_seconds = time.perf_counter() - started, []

        def timed_run(feed: Feed) -> None:
            started = time.perf_counter()
            run(opened, feed)
            run_seconds.append(time.perf_counter() - started)

        feed = typical_feeds(typed, options, timed_run)
        return cls(feed, threads, open_seconds, run_seconds[-1])

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.feed.items()}

    def profile(self, model: ir.Model, *, library: bool = True) -> Profile:
        library = library and calls_library(model)
        return profile(_repeatable(model), self.feed, threads=self.threads, library=library)

    def contender(self, model: ir.Model, *, library: bool = True) -> Contender:
        library = library and calls_library(model)
        return contender(_repeatable(model), self.feed, threads=self.threads, library=library)


def _repeatable(model: ir.Model) -> ir.Model:
    """Random numbers can decide how much work a run is, as a voice's durations do."""
    if not any(map(draws_random_numbers, all_nodes(model))):
        return model
    seeded = copy_model(model)
    pin_seeds(seeded)
    return seeded
