"""Bad attributes, weights and inputs are an onnxruntime error that names the cause."""

import numpy as np
import pytest

from poolsmith import PoolsmithError
from tests.kernels.convolutions.running import native

SOUND = {"kernel_shape": [3, 3], "tile_shape": [4, 4], "tile_taps": [3, 3]}
X, WEIGHTS = np.ones((1, 4, 6, 6), np.float32), np.ones((6, 4, 3, 3), np.float32)
ADD = "version 1;input 0 1;input 2 1;add 0 1;output 2 1"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kernel_shape": [3]}, "tile_shape"),
        ({"kernel_shape": [3, 5]}, "weights does not fit"),
        ({"group": 4}, "weights does not fit"),
        ({"group": 2}, "4 channels, but the weights are for 8"),
        ({"group": 0}, "group"),
        ({"tile_shape": [7, 4]}, "at most 9"),
        ({"tile_shape": [0, 4]}, "tile_shape"),
        ({"tile_taps": [4, 3]}, "tile_taps"),
        ({"strides": [2**31 - 1, 1]}, "strides"),
        ({"strides": [2, 1], "dilations": [2, 1]}, "strides"),
        ({"dilations": [3, 1]}, "shorter than the kernel"),
        ({"pads": [-1, 0, 0, 0]}, "pads"),
        ({"pads": [2**31 - 1] * 4}, "too large"),
        ({"pad_mode": "mirror"}, "pad_mode"),
        ({"epilogue": "relu"}, "epilogue"),
        ({"epilogue": ADD}, "needs 3 inputs"),
        ({"epilogue": "version 1;input 0 1;output 0 1"}, "float32 maps"),
        ({"epilogue": "version 1;constant 0;neg 0;output 1 1"}, "float32 maps"),
        ({"epilogue": "version 1;input 0 1;neg 0;output 1 9"}, "float32 maps"),
        ({"prologue": "version 1;input 0 1;reduce_sum 0 1;neg 1;output 2 1"}, "float32 maps"),
        ({"prologue": "version 1;input 0 1;unsqueeze 0 0;neg 1;output 2 1"}, "float32 maps"),
    ],
)
def test_a_bad_attribute(changes, words):
    with pytest.raises(PoolsmithError, match=words):
        native(SOUND | changes, X, WEIGHTS)


@pytest.mark.parametrize("weights", [WEIGHTS[0], WEIGHTS[:0], WEIGHTS.astype(np.float64)])
def test_bad_weights(weights):
    with pytest.raises(PoolsmithError, match=r"weights does not fit|type"):
        native(SOUND, X, weights)


@pytest.mark.parametrize("shape", [(2, 6, 4, 4), (5, 1, 1), (1, 1, 6, 4, 4)])
def test_an_operand_that_does_not_broadcast_to_the_result(shape):
    with pytest.raises(PoolsmithError, match="broadcast"):
        native(SOUND | {"epilogue": ADD}, X, WEIGHTS, np.ones(shape, np.float32))


def test_an_operand_of_another_type():
    with pytest.raises(PoolsmithError, match="type"):
        native(SOUND | {"epilogue": ADD}, X, WEIGHTS, np.ones(1, np.float16))


def test_an_input_of_another_rank():
    with pytest.raises(PoolsmithError, match="rank 3"):
        native(SOUND, X[0], WEIGHTS)
