"""What a description may hold, and what is inferred from it."""

import numpy as np
import pytest

from poolsmith import PoolsmithError, build_layer
from poolsmith.dialects import tfjs
from poolsmith.dialects.layer import infer_layer
from tests.dialects.running import assert_same, either_runtime, run


def layer(system, op, input_shape, fields=(), **attrs):
    return {"system": system, "op": op, "attrs": attrs, "input_shape": input_shape, **dict(fields)}


def max_pool(input_shape=(1, 5, 5, 1), fields=(), **attrs):
    defaults = {"filterSize": 2, "strides": 1, "pad": "valid"}
    return layer("tfjs", "maxPool", input_shape, fields, **defaults | attrs)


def mean(input_shape=(2, 3), fields=(), **attrs):
    return layer("acl", "CLReduceMean", input_shape, fields, **{"keep_dims": True} | attrs)


def quantised(scale, offset):
    return {"dtype": "QASYMM8", "input_quantization": {"scale": scale, "offset": offset}}


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ([max_pool()], "one object"),
        (max_pool() | {"system": "keras"}, "'system' must be one of tfjs"),
        (max_pool() | {"op": "Mean"}, "'op' must be one of avgPool, maxPool"),
        (max_pool() | {"system": ["tfjs"]}, "'system' must be one of tfjs"),
        (max_pool() | {"attrs": [2]}, "'attrs' must be an object"),
        (max_pool() | {"attrs": {"filterSize": 2}}, "'strides' is required"),
        (max_pool() | {"output_quantisation": {}}, "did you mean 'output_quantization'"),
        (max_pool(stride=2), "unknown attribute 'stride'"),
        (max_pool(filterSize=True), "'filterSize' must be an integer"),
        (max_pool(filterSize=10**30), "'filterSize' must be between"),
        (max_pool(pad=0.5), "'pad' must be an integer"),
        (max_pool(strides=2, dilations=2), "'dilations' must be 1 unless 'strides' is"),
        (max_pool([1, -1, 5, 1]), "'input_shape' must be between"),
        (max_pool([1, "5", 5, 1]), "'input_shape' must be made of unquoted integers"),
        (max_pool(fields={"given_output_shape": [1, 5, 5, 1]}), r"must be \[1, 4, 4, 1\]"),
        (max_pool(fields={"input_quantization": {"scale": 1}}), "no quantised types"),
        (mean(reduction_axis=[]), "'reduction_axis' must be a list of"),
        (mean(reduction_axis=[0], keep_dims="no"), "'keep_dims' must be true or false"),
        (mean(fields={"dtype": "QASYMM8"}, reduction_axis=[0]), "'input_quantization' is required"),
        (mean(fields=quantised(0, 0), reduction_axis=[0]), "scale' must be a positive"),
        (mean(fields=quantised(np.nan, 0), reduction_axis=[0]), "scale' must be a positive"),
        (mean(fields=quantised(1, 300), reduction_axis=[0]), "offset' must be between 0 and 255"),
        (layer("armnn", "Mean", [2, 3], m_Axis=[-1]), "'m_Axis' must be between 0 and 1"),
        (layer("armnn", "Mean", [2, 3], m_Axis=[1, 1]), "'m_Axis' must be free of repeats"),
        (layer("mindspore", "AvgPool", [1, 1, 4, 4], format="NHWC", data_format="NCHW"), "differ"),
    ],
)
def test_refusal(description, message):
    with pytest.raises(PoolsmithError, match=message):
        build_layer(description)


@pytest.mark.parametrize(
    ("description", "warning"),
    [
        (max_pool(filterSize=[2, 3], pad=0), "the output's width too: 4 instead of 3"),
        (max_pool([1, 3, 3, 1], filterSize=1, strides=2, pad=1), "returns its input"),
        (max_pool(pad=2), "gives -Infinity"),
        (max_pool(pad=[[1, 0], [0, 0], [0, 0], [0, 0]]), "batch and channel axes are ignored"),
        (layer("mindspore", "AvgPool", [1, 1, 4, 4], round_mode="CEIL"), "Only MindSpore Lite"),
        (mean(fields=quantised(1, 0), reduction_axis=[0, 1]), "order matters"),
        (mean([1, 3, 4], reduction_axis=[-1]), "skip the input's outermost"),
        (mean(["n", 3], reduction_axis=[-1]), "a symbolic one is taken as more"),
    ],
)
def test_surprises_are_warned_of(description, warning):
    (only,) = infer_layer(description).warnings
    assert warning in only


def test_an_ordinary_layer_is_one_node_with_explicit_pads():
    description = layer(
        "mindspore", "AvgPool", ["n", 8, 6, 7], kernel_size=3, strides=2, pad_mode="same"
    )
    inferred = infer_layer(description)
    assert inferred.output_shape == ("n", 8, 3, 4)
    assert inferred.pads == ((0, 1), (1, 1))
    assert inferred.differences == inferred.warnings == ()
    assert [node.op_type for node in inferred.to_onnx().graph.node] == ["NativeAveragePool"]


def test_given_output_shape_ignores_the_ones_that_compute_library_drops():
    description = mean(fields={"given_output_shape": [1, 1, 3]}, reduction_axis=[1])
    assert infer_layer(description).output_shape == (3,)


@either_runtime
def test_dilated_same_with_pads_beyond_the_filter(native):
    x = np.arange(7, dtype=np.float32).reshape(1, 7, 1)
    dilated = tfjs.avg_pool((1, None, 1), (1, 3), 1, "same", dilations=(1, 3))
    expected = np.float32([1.5, 2.5, 3.5, 3, 2.5, 3.5, 4.5]).reshape(x.shape)
    assert_same(run(dilated.to_onnx(), x, native=native), expected)


def test_run_takes_any_size_that_fits():
    pool = tfjs.max_pool(("h", "w", 1), 2, 2, "same")
    x = np.float32([[1, np.nan, 3]]).reshape(1, 3, 1)
    assert pool.run(x).ravel().tolist() == [1, 3]
    with pytest.raises(PoolsmithError, match=r"takes float32 \['h', 'w', 1\], got float64"):
        pool.run(x.astype(np.float64))


@pytest.mark.parametrize(
    ("description", "systems", "ops"),
    [
        (max_pool(), ["TensorFlow.js", " TF.js\t", "@tensorflow/tfjs"], ["MaxPool", "tf.maxPool"]),
        (max_pool() | {"op": "avgPool"}, ["TFJS"], ["AvgPool", " avg_pool "]),
        (layer("mindspore", "AvgPool", [1, 1, 4, 4]), ["MindSpore"], ["avgpool", "ops.AvgPool"]),
        (layer("armnn", "Mean", [2, 3], m_Axis=[1]), ["Arm NN", "ArmNN"], ["MEAN", "MeanLayer"]),
        (mean(reduction_axis=[0]), ["Arm Compute Library", "ComputeLibrary"], ["clreducemean"]),
    ],
)
def test_names_are_taken_as_people_type_them(description, systems, ops):
    for typed in [{"system": system, "op": op} for system in systems for op in ops]:
        assert build_layer(description | typed) == build_layer(description)
