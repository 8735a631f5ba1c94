"""One of the two models: what depends on what in it, and how its sessions are opened."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import required_inputs
from poolsmith.graph.randomness import draws_random_numbers
from poolsmith.graph.traversal import subgraphs_of
from poolsmith.operators import has_kernel
from poolsmith.runtime.inputs import Feeds
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import CPU, open_session, run

Runner = Callable[[Feeds], list[Any]]


class LoadError(PoolsmithError):
    """onnxruntime refuses a whole model."""

    def __init__(self, tested: "ModelUnderTest", problem: str) -> None:
        super().__init__(f"{tested.name}: {problem}")
        self.tested = tested


@dataclass
class Meter:
    """The work done on a model's pieces. Budgets count it, as a clock would sway the verdict."""

    work: int = 0


@dataclass(eq=False, repr=False)
class ModelUnderTest:
    """A private copy of a model, with its types inferred."""

    label: str
    """A or B."""
    name: str
    model: ir.Model
    threads: int
    libraries: Sequence[str | os.PathLike[str]]
    provider: str = CPU
    meter: Meter = field(default_factory=Meter)

    def __post_init__(self) -> None:
        model = self.model
        self.positions = {node: position for position, node in enumerate(model.graph)}
        self.reads = {node: tuple(dict.fromkeys(self._reads(node))) for node in model.graph}
        self.variables = set(required_inputs(model))
        """The values that can change from run to run. All others follow from the weights."""
        for node in model.graph:
            if not self.variables.isdisjoint(self.reads[node]) or self.is_random(node):
                self.variables.update(node.outputs)
        self.nodes = [inner for node in model.graph for inner in self.within(node)]
        self.native_nodes = list(filter(has_kernel, self.nodes))
        self.has_bodies = all(node.op_identifier() in model.functions for node in self.native_nodes)

    @cached_property
    def data_dependent(self) -> set[ir.Value]:
        """The variables that follow from the inputs' values, not from their shapes alone."""
        graph = self.model.graph
        found = {v for v in graph.inputs if v in self.variables and 0 not in (v.shape or ())}
        for node in graph:
            if node.op_type not in ("Shape", "Size") and not found.isdisjoint(self.reads[node]):
                found.update(node.outputs)
        return found

    def fed(self, feeds: Feeds) -> dict[ir.Value, Any]:
        return {v: feeds[str(v.name)] for v in self.model.graph.inputs if v.name in feeds}

    def part(self, model: ir.Model) -> "ModelUnderTest":
        """A model that was made of this one, to be run with the same settings on the CPU."""
        return replace(self, model=model, provider=CPU)

    def on_cpu(self) -> "ModelUnderTest":
        return self if self.provider == CPU else self.part(self.model)

    def within(self, node: ir.Node) -> Iterator[ir.Node]:
        """The node itself, and all nodes in its subgraphs or in the function that it calls."""
        yield node
        called = None if has_kernel(node) else self.model.functions.get(node.op_identifier())
        for graph in (*subgraphs_of(node), called or ()):
            for inner in graph:
                yield from self.within(inner)

    def is_random(self, node: ir.Node) -> bool:
        return any(map(draws_random_numbers, self.within(node)))

    def can_expose(self, value: ir.Value) -> bool:
        """Whether the value varies, and NumPy can carry it from one session to the next."""
        if value not in self.variables or not value.name:
            return False
        if not isinstance(value.type, ir.TensorType):
            return value.type is None
        return is_numpy_type(value.type.dtype)

    def output(self, name: str) -> ir.Value:
        return next(value for value in self.model.graph.outputs if value.name == name)

    def position(self, value: ir.Value) -> int:
        producer = value.producer()
        return -1 if producer is None else self.positions[producer]

    def open(self, model: ir.Model, *, deployed: bool) -> Runner:
        """For this model or a piece of it. Unless `deployed`: unoptimised, and on stock bodies."""
        # Our kernels would pull their nodes from another provider to the CPU.
        native = deployed and self.provider == CPU and has_library()
        library = bool(self.native_nodes) and (native or not self.has_bodies)
        opened = open_session(
            model,
            library=library,
            threads=self.threads,
            optimize=deployed,
            provider=self.provider,
            extra_libraries=self.libraries,
        )
        names = {value.name for value in model.graph.inputs}
        return lambda feeds: run(opened, {name: feeds[name] for name in feeds if name in names})

    def open_whole(self, *, deployed: bool = True) -> Runner:
        """With no extra outputs, since exposing a tensor changes what onnxruntime fuses."""
        try:
            return self.open(self.model, deployed=deployed)
        except PoolsmithError as error:
            unknown = "not a registered function/op" in str(error)
            hint = "\nA custom operator's library can be loaded with `verify --library`."
            raise LoadError(self, f"{error}{hint if unknown else ''}") from error

    def _reads(self, node: ir.Node) -> Iterator[ir.Value]:
        """The node's inputs, and what its subgraphs take from the main graph."""
        candidates = list(node.inputs)
        for graph in subgraphs_of(node):
            candidates += (value for inner in graph for value in self._reads(inner))
            candidates.extend(graph.outputs)
        return (v for v in candidates if v is not None and v.graph is self.model.graph)


def is_numpy_type(dtype: ir.DataType) -> bool:
    """bfloat16, and the 8-bit floats and narrower types, are not."""
    return dtype.numpy().isbuiltin == 1


def named_outputs_of(node: ir.Node) -> list[ir.Value]:
    """An optional output that is left out has no name."""
    return [value for value in node.outputs if value.name]
