"""Runs a part of a model whose tensors may be of types that NumPy cannot pass to onnxruntime."""

import numpy as np
import onnx_ir as ir

from poolsmith.specs import Array
from poolsmith.verifier.model_under_test import GraphSlice, ModelUnderTest, Tensors, by_name
from poolsmith.verifier.precision.casts import NARROW_FLOATS, compute_in_float32, widen_interface


def compute(tested: ModelUnderTest, region: GraphSlice, tensors: Tensors) -> list[Array]:
    """Narrow floats go in and come out as float32."""
    model = tested.extract(region, tensors)
    for value, original in zip(model.graph.inputs, region.inputs, strict=True):
        if original.dtype in NARROW_FLOATS:
            value.type = ir.TensorType(original.dtype)
    compute_in_float32(model, ir.DataType.FLOAT16)
    widen_interface(model, {})
    results = tested.open(model, native=False)(by_name(region.inputs, tensors))
    return [np.asarray(result) for result in results]


def constant(tested: ModelUnderTest, value: ir.Value) -> Array:
    """A weight, or a value that follows from the weights alone."""
    if (stored := ir.convenience.get_const_tensor(value)) is None:
        return compute(tested, tested.region([value], ()), {})[0]
    return stored.numpy().astype(np.float32) if stored.dtype in NARROW_FLOATS else stored.numpy()
