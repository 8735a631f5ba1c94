"""Random layers against each system's rules, written as plain loops over the windows."""

import math
from itertools import product

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from poolsmith import PoolsmithError
from poolsmith.dialects import acl, armnn, mindspore, tfjs
from tests.dialects.running import assert_same, run

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**16)
LOWEST = np.finfo(np.float32).min


def geometry(rank, *, least_pad=0, most_pad=4):
    """For each axis: size, kernel, stride, pad before, pad after, and whether it is symbolic."""
    pad = st.just(0) | st.integers(least_pad, most_pad)
    axis = st.tuples(
        st.integers(1, 7), st.integers(1, 4), st.integers(1, 4), pad, pad, st.booleans()
    )
    return st.tuples(*[axis] * rank).map(lambda axes: list(zip(*axes, strict=True)))


def declared(sizes, symbolic):
    return [f"s{axis}" if symbolic[axis] else size for axis, size in enumerate(sizes)]


def pool(x, counts, kernel, strides, befores, value_of):
    """`value_of(cells, starts)` for each window of a `[batch, spatial..., channels]` array."""
    y = np.empty((len(x), *counts, x.shape[-1]))
    for n, *place, c in product(*map(range, y.shape)):
        starts = np.multiply(place, strides) - befores
        cells = [
            slice(max(start, 0), max(start + k, 0)) for start, k in zip(starts, kernel, strict=True)
        ]
        with np.errstate(all="ignore"):
            y[n, *place, c] = value_of(x[n, *cells, c].ravel(), starts)
    return y


def mean(cells, _starts):
    return cells.sum(dtype=float) / np.float64(cells.size)


def same_pads(sizes, kernel, strides):
    counts = -(-np.array(sizes) // strides)
    return counts, np.maximum(0, (counts - 1) * strides + kernel - sizes) // 2


def floats(seed, shape, *, special=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape).astype(np.float32)
    if special:
        x = np.where(rng.random(shape) < 0.4, rng.choice([np.nan, -np.inf, LOWEST], shape), x)
    return x.astype(np.float32)


def check(layer, x, expected, **tolerance):
    model = layer.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    sizes = dict(zip(layer.input_shape, x.shape, strict=True))
    assert tuple(eval(str(size), {}, sizes) for size in layer.output_shape) == expected.shape
    for native in (True, False):
        assert_same(run(model, x, native=native), expected.astype(x.dtype), **tolerance)


@quick
@given(
    geometry(2, least_pad=-2),
    st.sampled_from(["same", "number", "explicit"]),
    st.sampled_from(["floor", "round", "ceil"]),
    st.booleans(),
    seeds,
)
def test_tfjs(axes, style, mode, maximum, seed):
    sizes, kernel, strides, befores, afters, symbolic = axes
    rounded = {"floor": math.floor, "ceil": math.ceil, "round": lambda v: math.floor(v + 0.5)}[mode]
    if style == "same":
        pad, mode, (counts, befores) = "same", None, same_pads(sizes, kernel, strides)
    elif style == "number":
        pad, befores = befores[0], [befores[0]] * 2
        counts = [rounded((size + 2 * pad - kernel[0]) / strides[0] + 1) for size in sizes]
    else:
        pad = [(0, 0), *zip(befores, afters, strict=True), (0, 0)]
        counts = [*map(rounded, (np.add(sizes, befores) + afters - kernel) / strides + 1)]
    assume(min(counts) > 0)
    x = floats(seed, (2, *sizes, 2), special=maximum)
    value_of = (lambda cells, _: np.fmax.reduce(cells, initial=-np.inf)) if maximum else mean
    expected = pool(x, counts, kernel, strides, befores, value_of)
    if kernel == (1, 1) and expected.shape == x.shape:
        expected = x
    build = tfjs.max_pool if maximum else tfjs.avg_pool
    check(build(("n", *declared(sizes, symbolic), 2), kernel, strides, pad, mode), x, expected)


@quick
@given(geometry(2), st.sampled_from(["same", "floor", "ceil"]), st.booleans(), seeds)
def test_mindspore(axes, mode, channels_first, seed):
    sizes, kernel, strides, befores, afters, symbolic = axes
    attributes = {"pad_mode": "same"}
    if mode == "same":
        counts, befores = same_pads(sizes, kernel, strides)
    else:
        pad = (befores[0], afters[0], befores[1], afters[1])
        attributes = {"pad_mode": "pad", "pad": pad, "round_mode": mode}
        steps = (np.add(sizes, befores) + afters - kernel) / strides
        counts = [max(1, getattr(math, mode)(step) + 1) for step in steps]
    x = floats(seed, (1, *sizes, 16))  # 16 channels put stock pools into their blocked layout.
    expected = pool(x, counts, kernel, strides, befores, mean)
    shape, layout = (1, *declared(sizes, symbolic), 16), "NHWC"
    if channels_first:
        shape, layout = (1, 16, *shape[1:3]), "NCHW"
        x, expected = np.moveaxis(x, -1, 1), np.moveaxis(expected, -1, 1)
    check(mindspore.avg_pool(shape, kernel, strides, format=layout, **attributes), x, expected)


@quick
@given(
    geometry(3, most_pad=3),
    st.sampled_from(["Max", "Average", "L2"]),
    st.sampled_from(["Exclude", "IgnoreValue"]),
    st.sampled_from(["Floor", "Ceiling", None]),
    st.sampled_from([None, (0.1, 0.1), (0.37, 0.74), (0.25, 0.3)]),
    seeds,
)
def test_armnn(axes, pool_type, method, rounding, scales, seed):
    sizes, kernel, strides, befores, afters, symbolic = axes
    counts = [1, 1, 1]
    if rounding:
        kernel = np.minimum(kernel, np.add(sizes, befores) + afters)
        steps = (np.add(sizes, befores) + afters - kernel) / strides
        counts = (np.floor if rounding == "Floor" else np.ceil)(steps).astype(int) + 1
        counts -= (counts - 1) * strides >= np.add(sizes, befores)
    else:
        strides = (0, 0, 0)

    def value_of(cells, starts):
        if any(starts + kernel <= 0):
            return 0
        if pool_type == "Max":
            return np.fmax.reduce(cells, initial=LOWEST)
        padded = np.prod(np.minimum(starts + kernel, np.add(sizes, afters)) - starts)
        total = sum(cells if pool_type == "Average" else cells * cells, np.float32(0))
        average = total / np.float32(cells.size if method == "Exclude" else padded)
        return average if pool_type == "Average" else np.sqrt(average)

    x = real = floats(seed, (1, *sizes, 2), special=pool_type == "Max")
    coding = {}
    if scales:
        x = np.random.default_rng(seed).integers(-128, 128, x.shape, np.int8)
        real = (x.astype(np.float32) - 5) * np.float32(scales[0])
        source, target = {"scale": scales[0], "offset": 5}, {"scale": scales[1], "offset": -9}
        coding = {"dtype": "QAsymmS8", "input_quantization": source, "output_quantization": target}
    expected = pool(real, counts, kernel, strides, befores, value_of)
    names = "PoolDepth PoolHeight PoolWidth StrideZ StrideY StrideX"
    names += " PadFront PadTop PadLeft PadBack PadBottom PadRight"
    values = (*kernel, *strides, *befores, *afters)

    def layer(shape):
        return armnn.pooling3d(
            (1, *shape, 2),
            m_PoolType=pool_type,
            m_PaddingMethod=method,
            m_OutputShapeRounding=rounding or "Floor",
            m_DataLayout="NDHWC",
            **{f"m_{name}": value for name, value in zip(names.split(), values, strict=True)},
            **coding,
        )

    if scales and np.isnan(expected).any():
        with pytest.raises(PoolsmithError, match="aborts"):
            layer(sizes)
        return
    if scales:
        steps = (np.clip(expected, -1e6, 1e6).astype(np.float32) / np.float32(scales[1])).astype(
            float
        )
        expected = np.clip(np.trunc(steps + np.copysign(0.5, steps)) - 9, -128, 127)
    check(layer(declared(sizes, symbolic)), x, expected)


@quick
@given(
    geometry(2, most_pad=3),
    st.sampled_from(["MAX", "AVG"]),
    st.sampled_from(["FLOOR", "CEIL"]),
    seeds,
)
def test_acl_pooling(axes, pool_type, rounding, seed):
    sizes, kernel, strides, befores, afters, symbolic = axes
    steps = (np.add(sizes, befores) + afters - kernel) / strides
    counts = getattr(np, rounding.lower())(steps).astype(int) + 1
    last_starts = (counts - 1) * strides - befores

    def layer(shape):
        return acl.pooling_layer(
            (1, *shape, 3),
            pool_type,
            {"height": kernel[0], "width": kernel[1]},
            stride={"y": strides[0], "x": strides[1]},
            pad_top=befores[0],
            pad_left=befores[1],
            pad_bottom=afters[0],
            pad_right=afters[1],
            round=rounding,
            exclude_padding=True,
        )

    empty_copy = kernel == (1, 1) and (any(befores) or any(last_starts >= sizes))
    if empty_copy or any(steps < 0) or any(last_starts > sizes):
        with pytest.raises(PoolsmithError):
            layer(sizes)
        return

    def value_of(cells, _starts):
        if pool_type == "MAX" or not cells.size:
            return cells.max(initial=0)
        return (cells.sum() + (cells.size // 2 if cells.size > 2 else 0)) // cells.size

    x = np.random.default_rng(seed).integers(0, 256, (1, *sizes, 3), np.uint8)
    expected = pool(x, counts, kernel, strides, befores, value_of)
    check(layer(declared(sizes, symbolic)), x, expected, codes=int(pool_type == "AVG"))


@quick
@given(
    st.lists(st.integers(2, 6), min_size=1, max_size=4).flatmap(
        lambda shape: st.tuples(
            st.just(shape), st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True)
        )
    ),
    st.sampled_from([0.1, 0.25]),
    st.sampled_from([0.1, 0.2, 0.3, 0.25]),
    seeds,
)
def test_quantised_means(reduction, input_scale, scale, seed):
    shape, axes = reduction
    x = np.random.default_rng(seed).integers(-128, 128, shape, np.int8)
    real = (x.astype(np.float32) - 3) * np.float32(input_scale)
    coding = {
        "input_quantization": {"scale": input_scale, "offset": 3},
        "output_quantization": {"scale": scale, "offset": 3},
    }

    def steps(values, *groups):
        for group in groups:
            terms = np.moveaxis(values, group, range(len(group)))
            terms = terms.reshape(-1, *terms.shape[len(group) :])
            values = np.expand_dims(sum(terms) / np.float32(len(terms)), group)
        return (values / np.float32(scale)).astype(float)

    at_once = steps(real, sorted(axes))
    expected = np.clip(np.trunc(at_once + np.copysign(0.5, at_once)) + 3, -128, 127)
    check(armnn.mean(shape, axes, True, dtype="QAsymmS8", **coding), x, expected)

    expected = np.clip(np.rint(steps(real, *([axis] for axis in axes))) + 3, -128, 127)
    if scale == input_scale:
        expected = x
        for axis in axes:
            expected = np.trunc(expected.mean(axis, keepdims=True))
    innermost_first = [len(shape) - 1 - axis for axis in axes]
    layer = acl.reduce_mean(shape, innermost_first, False, dtype="QASYMM8_SIGNED", **coding)
    check(layer, x, expected.squeeze(tuple(axes)))
