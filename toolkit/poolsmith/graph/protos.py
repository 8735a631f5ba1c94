"""The edge between onnx-ir and protobuf, and walks over a model in protobuf."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError

CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}
_HOLD_TENSORS = {"Constant", "ConstantOfShape"}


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


def nested_protos(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """The graphs that these nodes hold directly."""
    for attribute in _attributes(nodes, CONTROL_FLOW):
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def graph_protos(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and all that are nested in it, each before its own subgraphs."""
    yield graph
    for subgraph in nested_protos(graph.node):
        yield from graph_protos(subgraph)


def tensors_in(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every initializer and tensor attribute, in subgraphs and functions too."""
    yield from _graph_tensors(model.graph)
    for function in model.functions:
        yield from _node_tensors(function.node)


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in _attributes(nodes, _HOLD_TENSORS):
        if attribute.HasField("t"):
            yield attribute.t
        yield from attribute.tensors
    for subgraph in nested_protos(nodes):
        yield from _graph_tensors(subgraph)


def _attributes(
    nodes: Iterable[onnx.NodeProto], op_types: set[str]
) -> Iterator[onnx.AttributeProto]:
    """Reading attributes is slow, so nodes that are known to hold nothing are passed over."""
    for node in nodes:
        if node.op_type in op_types or node.domain:
            yield from node.attribute
