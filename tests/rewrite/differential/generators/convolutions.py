"""Small convolutions among activations, pads and residual sums."""

import numpy as np

from tests.rewrite.differential.harness import generates

_CHANNELS = 32


def _activation(s, x, rank):
    def vector():
        return s.constant(s.rng.uniform(0.5, 1.5, _CHANNELS))

    return s.pick(
        lambda: x,
        lambda: s.op(s.pick("Relu", "LeakyRelu", "Tanh", "Sigmoid"), x),
        lambda: s.op("Mul", x, s.op("Sigmoid", x)),
        lambda: s.op("Mul", x, s.scalar(0.5)),
        lambda: s.op("PRelu", x, s.constant(s.rng.random([_CHANNELS] + [1] * rank))),
        lambda: s.op("BatchNormalization", x, vector(), vector(), vector(), vector()),
    )()


def _convolution(s, x, rank):
    """It keeps the sizes of its input."""
    kernel = [s.pick(3, 3, 5, 7)] if rank == 1 else [s.pick(3, 3, 3, 1) for _ in range(rank)]
    dilations = [s.pick(1, 1, 2) for _ in kernel]
    pads = [k // 2 * d for k, d in zip(kernel, dilations, strict=True)]
    if s.chance(0.3):
        x = s.pad(x, [0, 0, *pads] * 2, s.rarely(), s.pick("constant", "reflect", "edge"))
        pads = [0] * rank
    weights = s.rng.standard_normal([_CHANNELS, _CHANNELS, *kernel]) / np.sqrt(
        _CHANNELS * np.prod(kernel)
    )
    bias = [s.constant(s.rng.standard_normal(_CHANNELS))] if s.chance(0.7) else []
    return s.op("Conv", x, s.constant(weights), *bias, pads=pads * 2, dilations=dilations)


@generates("convolution")
def residual_blocks(s):
    rank = s.pick(1, 2, 2, 3)
    low, high = {1: (60, 120), 2: (10, 18), 3: (5, 8)}[rank]
    sizes = [s.batch(), _CHANNELS, *(s.size(low, high) for _ in range(rank))]
    x = s.input(sizes)
    for _ in range(s.between(1, 2)):
        y = _convolution(s, _activation(s, x, rank), rank)
        if s.chance(0.6):
            other = x if s.chance(0.7) else s.input([1 if s.chance(0.3) else n for n in sizes])
            y = s.op("Add", y, other)
        x = _activation(s, y, rank)
    return x
