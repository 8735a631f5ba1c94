"""A case as a one-node LiteRT model, which is how XNNPACK is reached from Python."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from benchmarks.operators.cases import Case
from poolsmith.specs import Array

_CODES = schema.BuiltinOperator
_REDUCERS = {
    "ReduceMean": _CODES.MEAN,
    "GlobalAveragePool": _CODES.MEAN,
    "ReduceSum": _CODES.SUM,
    "ReduceMax": _CODES.REDUCE_MAX,
    "GlobalMaxPool": _CODES.REDUCE_MAX,
    "ReduceMin": _CODES.REDUCE_MIN,
}
_POOLS = {"MaxPool": _CODES.MAX_POOL_2D, "AveragePool": _CODES.AVERAGE_POOL_2D}


def model_of(case: Case, x: Array, y: Array) -> bytes:
    """For a pool, `x` and `y` are channels last."""
    op, scales = case.op.removeprefix("QLinear"), case.quantization or [1, 0, 1, 0]
    tensors, buffers = [_tensor(x, *scales[:2]), _tensor(y, *scales[2:])], [schema.BufferT()]
    node = schema.OperatorT(inputs=[0], outputs=[1])
    if op in _POOLS:
        code, node.builtinOptions = _POOLS[op], _window(case)
        node.builtinOptionsType = schema.BuiltinOptions.Pool2DOptions
    elif op in _REDUCERS:
        code, node.builtinOptions = _REDUCERS[op], schema.ReducerOptionsT(keepDims=True)
        node.builtinOptionsType = schema.BuiltinOptions.ReducerOptions
        axes = np.array(case.reduced_axes, np.int32)
        buffers.append(schema.BufferT(data=axes.view(np.uint8)))
        tensors.append(schema.TensorT(axes.shape, schema.TensorType.INT32, buffer=1))
        node.inputs.append(2)
    else:
        raise NotImplementedError(f"LiteRT has no {op}")
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[node])],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _tensor(array: Array, scale: float, zero_point: float) -> Any:
    tensor = schema.TensorT(array.shape, getattr(schema.TensorType, array.dtype.name.upper()))
    if array.dtype.kind != "f":
        tensor.quantization = schema.QuantizationParametersT(
            scale=[scale], zeroPoint=[int(zero_point)]
        )
    return tensor


def _window(case: Case) -> Any:
    """LiteRT pads as SAME or not at all. Where that is not the case's padding, the result shows."""
    (height, width), (down, across) = case.attrs["kernel_shape"], case.attrs["strides"]
    padding = schema.Padding.SAME if any(case.attrs["pads"]) else schema.Padding.VALID
    return schema.Pool2DOptionsT(padding, across, down, width, height)
