"""Where a model's time goes, in the graph that onnxruntime really runs after optimising it."""

import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from poolsmith.graph import all_nodes, copy_model
from poolsmith.graph.protos import CONTROL_FLOW
from poolsmith.runtime.sessions import Feed, open_session, run

_SECONDS = 0.2
_MOST_RUNS = 40
_MOST_EVENTS = 12_000
_TAG = re.compile(r"@(\d+)@")


@dataclass(frozen=True)
class Step:
    """One node of the optimised graph."""

    op: str
    blocked: bool
    """Whether it works in onnxruntime's blocked layout, NCHWc."""
    shapes: str
    origin: str | None
    """The first output of the model's node that it came from. None if onnxruntime added it."""
    seconds: float

    @property
    def work(self) -> tuple[str, bool, str]:
        """Equal for steps that do the same thing, in any model."""
        return self.op, self.blocked, self.shapes


@dataclass(frozen=True)
class Profile:
    steps: tuple[Step, ...]

    @cached_property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    @cached_property
    def work(self) -> Counter[tuple[str, bool, str]]:
        return Counter(step.work for step in self.steps)

    def steps_from(self, origins: Collection[str]) -> list[Step]:
        return [step for origin in origins for step in self._by_origin.get(origin, ())]

    def seconds_in(self, origins: Collection[str]) -> float:
        return sum(step.seconds for step in self.steps_from(origins))

    @cached_property
    def _by_origin(self) -> dict[str | None, list[Step]]:
        steps = defaultdict(list)
        for step in self.steps:
            steps[step.origin].append(step)
        return steps


def origin_of(node: ir.Node) -> str:
    """How a profile knows a node. Unlike a node's name, this is never absent."""
    return next((value.name for value in node.outputs if value.name), "")


def profile(model: ir.Model, feed: Feed, *, threads: int, library: bool) -> Profile:
    """Each step's best time over a few runs."""
    tagged, origins = _tagged(model)
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = f"{folder}/profile"
        opened = open_session(tagged, library=library, threads=threads, options=options)
        try:
            _exercise(opened, feed, most_runs=min(_MOST_RUNS, _MOST_EVENTS // (len(origins) + 1)))
        finally:
            trace = Path(opened.end_profiling())
        events = json.loads(trace.read_bytes())
    return Profile(tuple(_steps(events, origins)))


def _tagged(model: ir.Model) -> tuple[ir.Model, list[str]]:
    """onnxruntime names what it fuses after the nodes or values it started from: tag them all."""
    tagged = copy_model(model)
    origins: list[str] = []
    for node in all_nodes(tagged):
        node.name = f"@{len(origins)}@"
        origins.append(origin_of(node))
        for index, value in enumerate(node.outputs):
            value.name = value.name and f"{node.name}{index}"
    return tagged, origins


def _exercise(opened: ort.InferenceSession, feed: Feed, most_runs: int) -> None:
    started = time.perf_counter()
    for runs in range(1, max(2, most_runs) + 1):
        run(opened, feed)
        elapsed = time.perf_counter() - started
        # The first two runs allocate. Only a slow model, where that matters little, stops there.
        if (runs >= 4 and elapsed > _SECONDS) or (runs >= 2 and elapsed > 3 * _SECONDS):
            return


def _steps(events: Sequence[dict[str, Any]], origins: Sequence[str]) -> Iterator[Step]:
    arguments: dict[str, dict[str, Any]] = {}
    best: dict[str, int] = {}
    current: Counter[str] = Counter()
    for event in events:
        name = event["name"]
        if name == "model_run":
            best |= {step: min(spent, best.get(step, spent)) for step, spent in current.items()}
            current.clear()
        elif name.endswith("_kernel_time") and event["args"]["op_name"] not in CONTROL_FLOW:
            # The time of control flow is that of the nodes inside it.
            arguments.setdefault(name, event["args"])
            current[name] += event["dur"]
    for name, microseconds in best.items():
        tag = _TAG.search(name)
        yield Step(
            op=arguments[name]["op_name"],
            blocked="_nchwc" in name,
            shapes=str([arguments[name].get(f"{side}_type_shape") for side in ("input", "output")]),
            origin=origins[int(tag[1])] if tag else None,
            seconds=microseconds / 1e6,
        )
