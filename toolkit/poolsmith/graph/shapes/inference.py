"""Types and shapes that a rewrite can rely on.

Files often carry stale `value_info`, so everything is inferred afresh from the inputs. What the
file declares only fills the gaps, and only if none of it contradicts what was inferred.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.external import SMALL_TENSOR_BYTES
from poolsmith.graph.protos import graph_protos, serialize
from poolsmith.graph.shapes.stand_ins import substitute

_TypeAndShape = tuple[ir.TypeProtocol | None, ir.Shape | None]
_UNKNOWN: _TypeAndShape = (None, None)


def infer_shapes(model: ir.Model, input_shapes: Mapping[str, Sequence[int]] | None = None) -> None:
    """Sets the type and shape of every value, in place. `input_shapes` fixes inputs' sizes first.

    Graph outputs keep what they declare, unless `input_shapes` is given.
    """
    graphs = list(model.graphs())
    computed = [value for graph in graphs for node in graph for value in node.outputs]
    declared = {value: (value.type, value.shape) for value in computed}
    for graph in graphs:
        for value in graph.initializers.values():
            if value.const_value is not None and not value.is_graph_input():
                value.dtype, value.shape = (
                    value.const_value.dtype,
                    ir.Shape(value.const_value.shape.numpy()),
                )

    inferred = _infer(model, graphs, {})
    symbols = {dim for value in model.graph.inputs for dim in value.shape or ()}
    stale = any(_contradicts(declared[value], inferred[value], symbols) for value in computed)
    usable = (
        {value: (known_as[0], None) for value, known_as in declared.items()} if stale else declared
    )
    gaps = {
        value: known_as for value, known_as in usable.items() if _adds_to(inferred[value], known_as)
    }
    for value in model.graph.inputs:
        if input_shapes and value.name in input_shapes:
            value.shape = ir.Shape(input_shapes[str(value.name)])
    if gaps or input_shapes:
        inferred = _infer(model, graphs, gaps)

    for value in computed:
        keep = value.is_graph_output() and value.graph is model.graph and not input_shapes
        if not keep or value.type is None:
            value_type, shape = inferred[value]
            value.type, value.shape = copy(value_type), None if shape is None else shape.copy()


def _infer(
    model: ir.Model, graphs: Sequence[ir.Graph], given: Mapping[ir.Value, _TypeAndShape]
) -> dict[ir.Value, _TypeAndShape]:
    """What ONNX infers for each computed value, when it is told only `given`."""
    with _without_weights(graphs):
        scratch = serialize(model)
    _drop_overridable(scratch)
    for graph, proto in zip(graphs, graph_protos(scratch.graph), strict=True):
        _forget(graph, proto, given)
    substitute(scratch)
    try:
        scratch = onnx.shape_inference.infer_shapes(scratch, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise PoolsmithError(f"the model is invalid: {error}") from error

    known_as = {}
    for graph, proto in zip(graphs, graph_protos(scratch.graph), strict=True):
        types = {
            info.name: info.type.SerializeToString() for info in (*proto.value_info, *proto.output)
        }
        for node in graph:
            for value in node.outputs:
                known_as[value] = _parsed(types[value.name]) if value.name in types else _UNKNOWN
    return known_as


@lru_cache(maxsize=1024)
def _parsed(serialized: bytes) -> _TypeAndShape:
    """A large graph has few distinct types. The result is shared, so it must be copied for use."""
    proto = onnx.TypeProto.FromString(serialized)
    value_type = ir.serde.deserialize_type_proto_for_type(proto)
    if value_type is None or value_type.dtype is ir.DataType.UNDEFINED:
        return _UNKNOWN
    return value_type, ir.serde.deserialize_type_proto_for_shape(proto)


@contextmanager
def _without_weights(graphs: Sequence[ir.Graph]) -> Iterator[None]:
    """Large initializers pass for external data, which inference does not read."""
    weights = {
        value: tensor
        for graph in graphs
        for value in graph.initializers.values()
        if (tensor := value.const_value) is not None and tensor.size > SMALL_TENSOR_BYTES
    }
    for value, tensor in weights.items():
        shape = ir.Shape(tensor.shape.numpy())
        value.const_value = ir.ExternalTensor("", None, None, tensor.dtype, shape=shape, name="")
    try:
        yield
    finally:
        for value, tensor in weights.items():
            value.const_value = tensor


def _drop_overridable(proto: onnx.ModelProto) -> None:
    """From IR version 4 on, an initializer that is also an input is only a default."""
    inputs = {info.name for info in proto.graph.input} if proto.ir_version >= 4 else set()
    for index in reversed(range(len(proto.graph.initializer))):
        if proto.graph.initializer[index].name in inputs:
            del proto.graph.initializer[index]
    # Version 3 would hide every initializer that is not an input.
    proto.ir_version = max(proto.ir_version, 4)


def _forget(
    graph: ir.Graph, proto: onnx.GraphProto, given: Mapping[ir.Value, _TypeAndShape]
) -> None:
    """Removes every declaration from `proto` but those of its inputs, then adds `given`."""
    proto.ClearField("value_info")
    outputs = {}
    for value, info in zip(graph.outputs, proto.output, strict=True):
        if value.producer() is not None:
            info.ClearField("type")
            outputs[value] = info
    for node in graph if given else ():
        for value in node.outputs:
            if value in given:
                value_type, shape = given[value]
                known = ir.Value(name=value.name, type=value_type, shape=shape)
                ir.serde.serialize_value_into(outputs.get(value) or proto.value_info.add(), known)


def _contradicts(
    declared: _TypeAndShape, inferred: _TypeAndShape, symbols: set[int | ir.SymbolicDim]
) -> bool:
    if declared[0] is not None and inferred[0] is not None and declared[0] != inferred[0]:
        return True
    if declared[1] is None or inferred[1] is None:
        return False
    return len(declared[1]) != len(inferred[1]) or any(
        isinstance(said, int) and said != found and (isinstance(found, int) or found in symbols)
        for said, found in zip(declared[1], inferred[1], strict=True)
    )


def _adds_to(inferred: _TypeAndShape, declared: _TypeAndShape) -> bool:
    if inferred[0] is None:
        return declared[0] is not None
    if inferred[1] is None or declared[1] is None:
        return declared[1] is not None
    return any(
        isinstance(said, int) and not isinstance(found, int)
        for said, found in zip(declared[1], inferred[1], strict=True)
    )
