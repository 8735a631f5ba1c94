"""One of the two models, and how to run any part of it."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import required_inputs
from poolsmith.graph.randomness import draws_random_numbers
from poolsmith.graph.traversal import subgraphs_of
from poolsmith.operators import has_kernel
from poolsmith.runtime.inputs import Feeds
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import CPU, open_session, run
from poolsmith.specs import Array

Tensors = Mapping[ir.Value, Array]
Runner = Callable[[Feeds], list[Any]]


@dataclass(frozen=True)
class GraphSlice:
    """The nodes that compute `outputs` from `inputs` and from stored weights."""

    nodes: tuple[ir.Node, ...]
    inputs: tuple[ir.Value, ...]
    weights: tuple[ir.Value, ...]
    outputs: tuple[ir.Value, ...]

    @property
    def types(self) -> set[ir.DataType | None]:
        computed = (value for node in self.nodes for value in node.outputs)
        return {v.dtype for v in (*self.inputs, *computed) if isinstance(v.type, ir.TensorType)}


class ModelUnderTest:
    """A private copy of a model, with its types inferred."""

    def __init__(
        self,
        label: str,
        name: str,
        model: ir.Model,
        threads: int,
        libraries: Sequence[str | os.PathLike[str]],
        provider: str = CPU,
    ) -> None:
        self.label = label
        """A or B."""
        self.name = name
        self.model = model
        self.threads = threads
        self.libraries = libraries
        self.provider = provider
        self.positions = {node: position for position, node in enumerate(model.graph)}
        self.reads = {node: tuple(dict.fromkeys(self._reads(node))) for node in model.graph}
        self.variables = set(required_inputs(model))
        """The values that can change from run to run. All others follow from the weights."""
        for node in model.graph:
            if not self.variables.isdisjoint(self.reads[node]) or self.is_random(node):
                self.variables.update(node.outputs)
        self.nodes = [inner for node in model.graph for inner in self.within(node)]
        self.native_nodes = list(filter(is_native, self.nodes))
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

    @cached_property
    def whole(self) -> GraphSlice:
        return self.region(self.model.graph.outputs, ())

    def fed(self, feeds: Feeds) -> dict[ir.Value, Any]:
        return {v: feeds[str(v.name)] for v in self.model.graph.inputs if v.name in feeds}

    def part(self, model: ir.Model) -> "ModelUnderTest":
        """A model that was made of this one, to be run with the same settings on the CPU."""
        return ModelUnderTest(self.label, self.name, model, self.threads, self.libraries)

    def within(self, node: ir.Node) -> Iterator[ir.Node]:
        """The node itself, and all nodes in its subgraphs or in the function that it calls."""
        yield node
        called = None if is_native(node) else self.model.functions.get(node.op_identifier())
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

    def region(self, outputs: Collection[ir.Value], known: Container[ir.Value]) -> GraphSlice:
        """What it takes to compute `outputs`, going back no further than the `known` values."""
        nodes = {producer for value in outputs if (producer := value.producer())}
        pending = list(nodes)
        while pending:
            for value in self.reads[pending.pop()]:
                producer = value.producer()
                if producer and producer not in nodes and value not in known:
                    nodes.add(producer)
                    pending.append(producer)
        ordered = sorted(nodes, key=self.positions.__getitem__)
        read = (*(value for node in ordered for value in self.reads[node]), *outputs)
        outside = dict.fromkeys(value for value in read if value.producer() not in nodes)
        inputs = tuple(value for value in outside if not value.is_initializer())
        weights = tuple(value for value in outside if value.is_initializer())
        return GraphSlice(tuple(ordered), inputs, weights, tuple(outputs))

    def extract(self, region: GraphSlice, tensors: Tensors) -> ir.Model:
        """The region as a model of its own, for inputs like `tensors`. It shares the weights."""
        graph = ir.GraphView(
            region.inputs,
            region.outputs,
            nodes=region.nodes,
            initializers=region.weights,
            opset_imports=self.model.opset_imports,
            name="region",
        ).clone()
        # Given the sizes, onnxruntime would refuse a branch that is meant for other ones.
        has_branches = any(subgraphs_of(inner) for n in region.nodes for inner in self.within(n))
        for value, original in zip(graph.inputs, region.inputs, strict=True):
            tensor = tensors[original]
            if isinstance(tensor, np.ndarray) and not isinstance(value.type, ir.OptionalType):
                value.type = ir.TensorType(ir.DataType.from_numpy(tensor.dtype))
                value.shape = value.shape if has_branches else ir.Shape(tensor.shape)
        for node in graph:
            for value in node.outputs:
                value.shape = None
        # Before IR version 4, every weight would have to be an input too.
        version = max(self.model.ir_version, 4)
        return ir.Model(graph, ir_version=version, functions=self._called_by(region.nodes))

    def open(self, model: ir.Model, *, native: bool, optimize: bool = False) -> Runner:
        """A runner for this model or a part of it. Unless `native`, stock bodies stand in."""
        # Our kernels would pull their nodes from another provider to the CPU.
        native = native and self.provider == CPU and has_library()
        library = bool(self.native_nodes) and (native or not self.has_bodies)
        opened = open_session(
            model,
            library=library,
            threads=self.threads,
            optimize=optimize,
            provider=self.provider,
            extra_libraries=self.libraries,
        )
        names = {value.name for value in model.graph.inputs}
        return lambda feeds: run(opened, {name: feeds[name] for name in feeds if name in names})

    def open_whole(self, *, deployed: bool = True) -> Runner:
        """With no extra outputs. Unless `deployed`, with no optimisations or native kernels."""
        try:
            return self.open(self.model, native=deployed, optimize=deployed)
        except PoolsmithError as error:
            unknown = "not a registered function/op" in str(error)
            hint = "\nA custom operator's library can be loaded with `verify --library`."
            raise PoolsmithError(f"{self.name}: {error}{hint if unknown else ''}") from error

    def compute(self, region: GraphSlice, tensors: Tensors, *, native: bool) -> list[Array]:
        runner = self.open(self.extract(region, tensors), native=native)
        return [np.asarray(result) for result in runner(by_name(region.inputs, tensors))]

    def _called_by(self, nodes: Iterable[ir.Node]) -> list[ir.Function]:
        """Each function that a session is given costs time, whether it is called or not."""
        functions = self.model.functions
        calls = (inner.op_identifier() for node in nodes for inner in self.within(node))
        return [functions[call] for call in dict.fromkeys(calls) if call in functions]

    def _reads(self, node: ir.Node) -> Iterator[ir.Value]:
        """The node's inputs, and what its subgraphs take from the main graph."""
        candidates = list(node.inputs)
        for graph in subgraphs_of(node):
            candidates += (value for inner in graph for value in self._reads(inner))
            candidates.extend(graph.outputs)
        return (v for v in candidates if v is not None and v.graph is self.model.graph)


def is_native(node: ir.Node) -> bool:
    return has_kernel(node)


def is_numpy_type(dtype: ir.DataType) -> bool:
    """bfloat16, and the 8-bit floats and narrower types, are not."""
    return dtype.numpy().isbuiltin == 1


def named_outputs_of(node: ir.Node) -> list[ir.Value]:
    """An optional output that is left out has no name."""
    return [value for value in node.outputs if value.name]


def by_name(values: Iterable[ir.Value], tensors: Tensors) -> dict[str, Array]:
    return {str(value.name): tensors[value] for value in values}
