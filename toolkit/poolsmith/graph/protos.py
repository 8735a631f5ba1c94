"""The edge between onnx-ir and protobuf, and walks over a model in protobuf."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError


def serialize(model: ir.Model) -> onnx.ModelProto:
    """The model as protobuf. External tensors keep their absolute locations."""
    with refusing_malformed("the model is corrupt: "):
        return ir.serde.serialize_model(model)


@contextmanager
def refusing_malformed(preface: str = "") -> Iterator[None]:
    """onnx-ir wraps the cause in one error for each level of the model."""
    try:
        yield
    except (ir.serde.SerdeError, ValueError, TypeError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise PoolsmithError(f"{preface}{cause}") from error


def subgraphs_of(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """The graphs that these nodes hold directly."""
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield attribute.g
            yield from attribute.graphs


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and all that are nested in it, each before its own subgraphs."""
    yield graph
    for subgraph in subgraphs_of(graph.node):
        yield from graphs_in(subgraph)


def tensors_in(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every initializer and tensor attribute, in subgraphs and functions too."""
    yield from _graph_tensors(model.graph)
    for function in model.functions:
        yield from _node_tensors(function.node)


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
    for subgraph in subgraphs_of(nodes):
        yield from _graph_tensors(subgraph)
