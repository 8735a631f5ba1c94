"""Outputs and refusals recorded from TensorFlow.js, MindSpore, Arm NN and Compute Library."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from poolsmith import PoolsmithError, build_layer
from tests.dialects.running import (
    assert_same,
    declared_output,
    either_runtime,
    native_operators,
    run,
)

RECORDINGS = {
    path.stem: json.loads(path.read_bytes())
    for path in sorted((Path(__file__).parents[1] / "data" / "systems").glob("*.json"))
}


def recorded(*, refused):
    return [
        pytest.param(case, id=f"{name}-{section}-{index}")
        for name, recording in RECORDINGS.items()
        for section in ("cases", "undefined")
        for index, case in enumerate(recording[section])
        if ("output" not in case) == refused
    ]


def check(case, model, native):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    x, y = (
        np.array([float(value) for value in case[side]])
        .astype(dtype)
        .reshape(case[f"{side}_shape"])
        for side in ("input", "output")
    )
    irregular_ties = case["attrs"].get("pool_type") == "AVG"
    assert_same(run(model, x, native=native), y, codes=int(irregular_ties))


@either_runtime
@pytest.mark.parametrize("case", recorded(refused=False))
def test_output(case, native):
    check(case, build_layer(case), native)


@pytest.mark.parametrize("case", recorded(refused=False))
def test_model_is_valid_and_uses_a_kernel(case):
    model = build_layer(case)
    onnx.checker.check_model(model, full_check=True)
    assert declared_output(model) == case["output_shape"]
    # A mean of inexact terms must add in the library's order, which only a stock node keeps.
    inexact = case.get("input_quantization", {}).get("scale") == 0.1
    assert native_operators(model) or (inexact and "Mean" in case["op"])


@either_runtime
@pytest.mark.parametrize("case", recorded(refused=False))
def test_output_with_symbolic_sizes(case, native):
    shape = [f"size{axis}" for axis in range(len(case["input_shape"]))]
    if case["op"] == "CLReduceMean":  # A size of 1 is part of this layer's meaning.
        shape = [
            1 if size == 1 else name for size, name in zip(case["input_shape"], shape, strict=True)
        ]
    model = build_layer(case | {"input_shape": shape})
    onnx.checker.check_model(model, full_check=True)
    check(case, model, native)
    sizes = dict(zip(shape, case["input_shape"], strict=True))
    assert [eval(str(size), {}, sizes) for size in declared_output(model)] == case["output_shape"]


@pytest.mark.parametrize("case", recorded(refused=True))
def test_refusal_names_an_attribute(case):
    with pytest.raises(PoolsmithError) as refusal:
        build_layer(case)
    named = re.match(r"attribute '(\w+)'", str(refusal.value))
    assert named[1] in [*case["attrs"], "input_shape", "dtype", "given_output_shape"]
