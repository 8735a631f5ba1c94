"""Cases drawn at random from the kinds and sizes that real networks have."""

import math
import random
from typing import Any

import numpy as np

from benchmarks.operators.cases import Case

# The range of the suite's inputs, in elements.
_LEAST, _MOST = 100_000, 2_000_000
_SIDES = (7, 8, 10, 13, 14, 17, 19, 20, 27, 28, 32, 35, 38, 40, 55, 56, 64, 75, 80, 112, 147, 224)
_CHANNELS = (1, 3, 16, 21, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512, 768, 1024, 2048)
_BATCHES = (1, 1, 1, 1, 2, 3, 4, 8, 16)
_QUANTIZATION = {"uint8": [0.1, 128, 0.08, 120], "int8": [0.1, -3, 0.08, 5]}
_TYPES = {"float32": 12, "float16": 2, "uint8": 3, "int8": 2, "float64": 1}

# (size, stride), and how often each is drawn, by the number of spatial axes.
_WINDOWS = {
    1: {(2, 2): 2, (3, 2): 1, (3, 3): 1, (4, 4): 1, (5, 1): 1, (25, 1): 1, (100, 50): 1},
    2: {(2, 2): 6, (3, 2): 6, (3, 1): 5, (5, 1): 2, (4, 4): 1, (5, 3): 1, (9, 1): 1, (13, 1): 1},
    3: {(2, 2): 2, (3, 2): 1, (3, 1): 1},
}
_REDUCTIONS = {
    "ReduceMean": 6,
    "ReduceSum": 3,
    "ReduceMax": 3,
    "ReduceMin": 1,
    "ReduceL1": 1,
    "ReduceL2": 2,
    "ReduceLogSumExp": 1,
}


def draw_cases(seed: int, count: int) -> list[Case]:
    """Pools, global pools and reductions, in about the suite's proportions."""
    rng = random.Random(seed)
    cases: dict[str, Case] = {}
    while len(cases) < count:
        case = _one_of(rng, {_pool: 20, _global_pool: 2, _reduction: 10})(rng)
        cases[case.name] = case
    return list(cases.values())


def _pool(rng: random.Random) -> Case:
    rank = _one_of(rng, {1: 2, 2: 9, 3: 1})
    size, stride = _one_of(rng, _WINDOWS[rank])
    pad = size // 2 if size % 2 and (stride == 1 or rng.random() < 0.5) else 0
    attrs: dict[str, Any] = {
        "kernel_shape": [size] * rank,
        "strides": [stride] * rank,
        "pads": [pad] * 2 * rank,
    }
    op = _one_of(rng, {"MaxPool": 1, "AveragePool": 1})
    if op == "AveragePool":
        attrs["count_include_pad"] = rng.randrange(2)
    return _laid_out(rng, op, attrs, _images(rng, rank, size), f" {size}/{stride} pad {pad}")


def _global_pool(rng: random.Random) -> Case:
    op = _one_of(rng, {"GlobalAveragePool": 4, "GlobalMaxPool": 1})
    return _laid_out(rng, op, {}, _images(rng, 2, 1), "")


def _laid_out(
    rng: random.Random, op: str, attrs: dict[str, Any], shape: list[int], window: str
) -> Case:
    dtype = _one_of(rng, _TYPES)
    if op != "MaxPool" and (dtype == "float64" or (op == "GlobalMaxPool" and "int" in dtype)):
        dtype = "float32"  # Stock onnxruntime has no such kernel.
    quantization = _QUANTIZATION.get(dtype) if "Average" in op else None
    channels_last = len(shape) == 4 and rng.random() < (0.5 if "int" in dtype else 0.2)
    if channels_last:
        shape = [shape[0], *shape[2:], shape[1]]
    name = f"{op}{window}, {dtype} {_sizes(shape)}{' nhwc' * channels_last}"
    if quantization:
        attrs |= {"channels_last": int(channels_last)}
        return Case(name, f"QLinear{op}", shape, dtype, attrs, quantization=quantization)
    return Case(name, op, shape, dtype, attrs, transposed=channels_last)


def _reduction(rng: random.Random) -> Case:
    op = _one_of(rng, _REDUCTIONS)
    if rng.random() < 0.5:
        shape, axes = _images(rng, 2, 1), rng.choice([[2, 3], [1], [0, 2, 3], [3], [2]])
    else:
        shape, axes = _tokens(rng), rng.choice([[2], [2], [1]])
    if (cells := math.prod(shape[axis] for axis in axes)) == 1:
        return _reduction(rng)
    dtype = _one_of(rng, {"float32": 8, "float16": 1, "float64": 1})
    if dtype == "float16" and cells > np.finfo(dtype).max.item():
        dtype = "float32"  # The sum would not fit.
    return Case(f"{op} {axes}, {dtype} {_sizes(shape)}", op, shape, dtype, {}, axes)


def _images(rng: random.Random, rank: int, window: int) -> list[int]:
    while True:
        side = rng.choice(_SIDES)
        plane = [side, side if rng.random() < 0.7 else round(side * rng.uniform(1.2, 1.8))]
        spatial = {1: [rng.randrange(100, 16_000)], 2: plane, 3: [rng.choice([4, 8, 16]), *plane]}
        shape = [rng.choice(_BATCHES), rng.choice(_CHANNELS), *spatial[rank]]
        if min(shape[2:]) >= window and _LEAST <= math.prod(shape) <= _MOST:
            return shape


def _tokens(rng: random.Random) -> list[int]:
    while True:
        width = rng.choice([64, 80, 96, 256, 384, 512, 768, 1000, 1024])
        shape = [rng.choice(_BATCHES), rng.randrange(16, 1500), width]
        if _LEAST <= math.prod(shape) <= _MOST:
            return shape


def _one_of(rng: random.Random, weights: dict[Any, int]) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]


def _sizes(shape: list[int]) -> str:
    return "x".join(map(str, shape))
