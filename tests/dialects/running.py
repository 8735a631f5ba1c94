"""Runs a built layer on the kernels alone, and on stock operators alone."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import poolsmith
from poolsmith.graph.native_names import operator_name

either_runtime = pytest.mark.parametrize("native", [True, False], ids=["native", "stock"])


def run(model, x, *, native):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if native:
        options.register_custom_ops_library(poolsmith.get_library_path())
        model = _without_bodies(model)
    (y,) = ort.InferenceSession(model.SerializeToString(), options).run(None, {"input": x})
    return y


def native_operators(model):
    return [
        operator_name(node.op_type) for node in model.graph.node if node.domain == "ai.poolsmith"
    ]


def declared_output(model):
    sizes = model.graph.output[0].type.tensor_type.shape.dim
    return [getattr(size, size.WhichOneof("value") or "dim_param") for size in sizes]


def assert_same(actual, expected, *, codes=0):
    """Floats to rounding, and integers to within `codes`."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_allclose(actual.astype(int), expected.astype(int), rtol=0, atol=codes)
        return
    tolerance = 2e-3 if expected.dtype == np.float16 else 2e-6
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def _without_bodies(model):
    """With nothing to fall back on, a run proves that the kernels ran."""
    stripped = onnx.ModelProto()
    stripped.CopyFrom(model)
    del stripped.functions[:]
    return stripped
