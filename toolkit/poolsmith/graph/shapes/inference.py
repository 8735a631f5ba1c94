"""Runs ONNX's shape inference afresh from the inputs, because `value_info` is often stale."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import lru_cache

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.external import SMALL_TENSOR_BYTES
from poolsmith.graph.models import stored_weights
from poolsmith.graph.opaque import deserialize_type
from poolsmith.graph.protos import graph_protos, serialize
from poolsmith.graph.shapes.stand_ins import substitute
from poolsmith.graph.traversal import nodes_in
from poolsmith.specs import Array

PlainerInputs = dict[tuple[ir.Node, int], ir.Value | Array]
"""What inference is shown in place of some inputs of nodes."""

_TypeAndShape = tuple[ir.TypeProtocol | None, ir.Shape | None]
_UNKNOWN: _TypeAndShape = (None, None)


def infer_shapes(model: ir.Model, input_shapes: Mapping[str, Sequence[int]] | None = None) -> None:
    """Sets the likely type and shape of every value, in place. `input_shapes` fixes inputs' sizes.

    What the file declares fills the gaps, unless any of it contradicts what was inferred. Graph
    outputs keep what they declare, unless `input_shapes` is given.
    """
    computed = [value for node in nodes_in(model.graph) for value in node.outputs]
    declared = {value: (value.type, value.shape) for value in computed}
    inferred = infer(model, {})
    symbols = {dim for value in model.graph.inputs for dim in value.shape or ()}
    stale = any(_contradicts(declared[value], inferred[value], symbols) for value in computed)
    gaps = {
        value: known_as
        for value, (value_type, shape) in declared.items()
        if isinstance(value_type, ir.TensorType)
        and _adds_to(inferred[value], known_as := (value_type, None if stale else shape))
    }
    for value in model.graph.inputs:
        if input_shapes and value.name in input_shapes:
            value.shape = ir.Shape(input_shapes[str(value.name)])
    if gaps or input_shapes:
        inferred = infer(model, gaps)

    for value in computed:
        keep = value.is_graph_output() and value.graph is model.graph and not input_shapes
        if not keep or value.type is None:
            assign(value, inferred[value])


def assign(value: ir.Value, known_as: _TypeAndShape) -> None:
    value_type, shape = known_as
    value.type, value.shape = copy(value_type), None if shape is None else shape.copy()


def infer(
    model: ir.Model, given: Mapping[ir.Value, _TypeAndShape], plainer: PlainerInputs | None = None
) -> dict[ir.Value, _TypeAndShape]:
    """What ONNX infers for all but the model's inputs and weights, when told only `given`."""
    graphs = list(model.graphs())
    for value in (value for graph in graphs for value in graph.initializers.values()):
        if (tensor := value.const_value) is not None and not value.is_graph_input():
            value.dtype, value.shape = tensor.dtype, ir.Shape(tensor.shape.numpy())
    scratch = without_weights(model)
    _drop_overridable(scratch)
    for graph, proto in zip(graphs, graph_protos(scratch.graph), strict=True):
        _forget(graph, proto, given)
        if plainer:
            _respell(graph, proto, plainer)
    for function in scratch.functions:
        function.ClearField("value_info")
    substitute(scratch)
    try:
        scratch = onnx.shape_inference.infer_shapes(scratch, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise PoolsmithError(f"the model is invalid: {error}") from error

    known_as = {}
    for graph, proto in zip(graphs, graph_protos(scratch.graph), strict=True):
        infos = (*proto.value_info, *proto.output, *proto.input)
        types = {info.name: info.type.SerializeToString() for info in infos}
        fed = () if graph is model.graph else graph.inputs
        for value in (*fed, *(value for node in graph for value in node.outputs)):
            known_as[value] = _parsed(types[value.name]) if value.name in types else _UNKNOWN
    return known_as


@lru_cache(maxsize=1024)
def _parsed(serialized: bytes) -> _TypeAndShape:
    """A large graph has few distinct types. The result is shared, so it must be copied for use."""
    value_type, shape = deserialize_type(onnx.TypeProto.FromString(serialized))
    is_tensor = isinstance(value_type, ir.TensorType)
    if value_type is None or (is_tensor and value_type.dtype is ir.DataType.UNDEFINED):
        return _UNKNOWN
    return value_type, shape


def without_weights(model: ir.Model) -> onnx.ModelProto:
    """Large initializers pass for external data, which inference does not read."""
    stored = stored_weights(model).items()
    weights = {value: tensor for value, tensor in stored if tensor.size > SMALL_TENSOR_BYTES}
    for value, tensor in weights.items():
        shape = ir.Shape(tensor.shape.numpy())
        value.const_value = ir.ExternalTensor("", None, None, tensor.dtype, shape=shape, name="")
    try:
        return serialize(model)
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
    # Some exporters write -1 for an unknown size, and ONNX would do arithmetic on it.
    for info in (*proto.input, *proto.value_info, *proto.output):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value < 0:
                dim.ClearField("dim_value")


def _respell(graph: ir.Graph, proto: onnx.GraphProto, plainer: PlainerInputs) -> None:
    protos = dict(zip(graph, proto.node, strict=True))
    for number, ((node, index), x) in enumerate(plainer.items()):
        if node not in protos:
            continue
        name = str(x.name) if isinstance(x, ir.Value) else f"poolsmith.constant.{number}"
        protos[node].input[index] = name
        if not isinstance(x, ir.Value):
            proto.initializer.append(onnx.numpy_helper.from_array(x, name))


def _contradicts(
    declared: _TypeAndShape, inferred: _TypeAndShape, symbols: set[int | ir.SymbolicDim]
) -> bool:
    if declared[0] is not None and inferred[0] is not None and declared[0] != inferred[0]:
        return True
    if declared[1] is None or inferred[1] is None:
        return False
    return len(declared[1]) != len(inferred[1]) or any(
        isinstance(said, int)
        and 0 <= said != found
        and (isinstance(found, int) or found in symbols)
        for said, found in zip(declared[1], inferred[1], strict=True)
    )


def _adds_to(inferred: _TypeAndShape, declared: _TypeAndShape) -> bool:
    if inferred[0] is None:
        return declared[0] is not None
    if inferred[1] is None or declared[1] is None:
        return declared[1] is not None
    return any(
        isinstance(said, int) and said >= 0 and not isinstance(found, int)
        for said, found in zip(declared[1], inferred[1], strict=True)
    )
