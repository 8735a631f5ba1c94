"""Single convolutions with a bias and a Relu, drawn at random from the kinds that networks have."""

import math
import random
from typing import Any

from benchmarks.operators.regions import RegionCase

# Kernel, stride and dilation, and how often each is drawn.
_KINDS: dict[tuple[tuple[int, ...], int, int], int] = {
    ((3, 3), 1, 1): 10,
    ((3, 3), 1, 2): 1,
    ((3, 3), 2, 1): 1,
    ((5, 5), 1, 1): 1,
    ((7, 7), 1, 1): 1,
    **{((taps,), 1, dilation): 1 for taps in (3, 7, 11) for dilation in (1, 5)},
    **{(kernel, 1, 1): 1 for kernel in ((3, 3, 3), (1, 3, 3), (3, 1, 1))},
}
_CHANNELS = (32, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512)
_SIDES = {
    1: (300, 1000, 2500, 8000, 22050),
    2: (10, 14, 17, 20, 28, 35, 40, 56, 64, 80, 112, 160),
    3: (8, 14, 16, 20, 28, 32),
}
_LEAST_PRODUCTS, _MOST_PRODUCTS = 3e7, 3e9


def draw_convolutions(seed: int, count: int) -> list[RegionCase]:
    rng = random.Random(seed)
    cases: dict[str, RegionCase] = {}
    while len(cases) < count:
        ((kernel, stride, dilation),) = rng.choices(list(_KINDS), list(_KINDS.values()))
        channels = rng.choice(_CHANNELS)
        weights = [rng.choice([channels, channels, rng.choice(_CHANNELS)]), channels, *kernel]
        shape = [
            rng.choice([1, 1, 1, 4]),
            channels,
            *[rng.choice(_SIDES[len(kernel)])] * len(kernel),
        ]
        products = math.prod(weights) * math.prod(shape) / channels / stride ** len(kernel)
        if _LEAST_PRODUCTS <= products <= _MOST_PRODUCTS:
            case = _case(shape, weights, stride, dilation)
            cases[case.name] = case
    return list(cases.values())


def _case(shape: list[int], weights: list[int], stride: int, dilation: int) -> RegionCase:
    channels_out, _, *kernel = weights
    rank, pads = len(kernel), [size // 2 * dilation for size in kernel]

    def in_pytorch(f: Any, x: Any, w: Any, b: Any) -> Any:
        return getattr(f, f"conv{rank}d")(x, w, b, stride, pads, dilation).relu_()

    attributes = f"strides = {[stride] * rank}, dilations = {[dilation] * rank}, pads = {pads * 2}"
    kind = (
        "x".join(map(str, kernel)) + f" s{stride}" * (stride > 1) + f" d{dilation}" * (dilation > 1)
    )
    return RegionCase(
        f"Conv {kind}, {'x'.join(map(str, shape))} to {channels_out}",
        f"c = Conv<{attributes}>(x, w, b) y = Relu(c)",
        shape,
        "float32",
        {},
        constants={"w": weights, "b": [channels_out]},
        in_pytorch=in_pytorch,
    )
