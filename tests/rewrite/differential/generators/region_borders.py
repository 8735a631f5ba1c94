"""Random regions that hold pools, and random regions between 8-bit codes."""

import numpy as np

from tests.rewrite.differential.harness import generates
from tests.rewrite.differential.windows import image_sizes, maybe_padded, spatial_rank, window


@generates("region", weight=5)
def around_pools(s):
    s.needs_opset(s.pick(9, 13))
    rank = spatial_rank(s)
    sizes = image_sizes(s, rank)
    alike = [s.input(sizes)]  # The values that have the shape of the last one.
    results = []

    def partner():
        if results or s.chance(0.5):
            return s.pick(*alike, s.scalar(0.7))
        kept = s.pick([0, 1], [1], [0], range(2, rank + 2), [rank + 1], range(rank + 2))
        return s.input([size if axis in kept else 1 for axis, size in enumerate(sizes)])

    def pooled(x, op, *, keeps_shape=True):
        return s.op(op, x, **window(s, op, rank, keeps_shape=keeps_shape))

    for step in range(s.between(2, 6)):
        x, op = s.pick(alike[-1], *alike), s.pick("MaxPool", "AveragePool")
        match "pool" if step == 1 else s.pick("pool", "shrink", "map", "pair", "pair", "mask"):
            case "pool":
                y = pooled(x, op)
            case "shrink":
                results.append(s.op("Abs", alike[-1]))
                y, alike = pooled(maybe_padded(s, x, rank), op, keeps_shape=False), []
            case "map":
                y = s.op(s.pick("Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Softmax"), x)
            case "pair":
                y = s.op(s.pick("Add", "Sub", "Mul", "Max"), x, partner())
            case _:
                mask = s.op("Cast", s.op("Greater", alike[0], s.constant(0.777)), to=1)
                near = s.op("Greater", pooled(mask, "MaxPool"), s.constant(s.pick(0, 0.5, 1, -1)))
                y = s.op("Where", near, x, partner())
        alike.append(y)
    return [alike[-1], *results[: s.between(0, 1)]]


@generates("region", weight=5)
def between_codes(s):
    s.needs_opset(13)
    dtype = s.pick("uint8", "uint8", "int8")
    sizes = [s.batch(), s.pick(3, 16), s.size(2, 20), s.size(2, 20)][s.pick(0, 0, 1, 2) :]

    def coding(scale=0.03):
        shape, middle = [1] * s.chance(0.1), 128 * (dtype == "uint8")
        zero_point = s.constant(np.full(shape, middle + s.between(-30, 30)), dtype)
        return s.constant(np.full(shape, scale * s.rng.uniform(0.7, 1.4))), zero_point

    def source(shape):
        codes = s.input(shape, dtype)
        if len(shape) == 4 and dtype == "uint8" and s.chance(0.6):
            one, zero = s.constant(1), s.constant(0, dtype)
            weights = s.constant(np.eye(shape[1]).reshape(shape[1], -1, 1, 1), dtype)
            codes = s.op("QLinearConv", codes, one, zero, weights, one, zero, one, zero)
        return codes, *coding()

    def reals(coded):
        return s.op("DequantizeLinear", *coded)

    coded = [source(sizes)]
    count = s.between(1, 3)
    for step in range(count):
        x, (scale, zero_point) = coded[-1], coding()
        other = (
            s.pick(*coded) if s.chance(0.6) else source([*sizes[:-2], *s.pick([1, 1], sizes[-2:])])
        )
        # Later steps would widen a difference of one code, so the inexact ones come last.
        last = ("QLinear", "Softmax", "Sigmoid") if step == count - 1 else ()
        match op := s.pick("HardSigmoid", "LeakyRelu", "Abs", "Mul", "Add", "Sub", "bias", *last):
            case "QLinear":
                op = s.pick("Mul", "Mul", "Add", "Sigmoid", "LeakyRelu")
                inputs = *x, *(other if op in ("Add", "Mul") else ()), scale, zero_point
                coded.append((s.op(f"com.microsoft.QLinear{op}", *inputs), scale, zero_point))
                continue
            case "Mul" | "Add" | "Sub":
                y = s.op(op, reals(x), reals(other))
            case "bias":
                shape = s.pick([], [1], [sizes[1], 1, 1] if len(sizes) == 4 else [])
                y = s.op("Add", s.op("Neg", reals(x)), s.constant(s.rng.standard_normal(shape)))
            case _:
                y = s.op(op, reals(x))
        coded.append((s.op("QuantizeLinear", y, scale, zero_point), scale, zero_point))
    return [coded[-1][0], *(each[0] for each in coded[1:-1] if s.chance(0.2))]
