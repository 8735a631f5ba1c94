"""The convolution's kernel, its stock body and a float64 reference agree."""

import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

from poolsmith.graph import load_model, to_proto
from poolsmith.rewrite import apply_rewrites, find_sites
from tests.kernels.checking import examples, generators, instruction_sets, pick
from tests.kernels.convolutions.running import assert_within_verifys_tolerance, native, reference
from tests.rewrite.checking import build, ops, run

KERNELS = [[3, 3], [3, 3], [5, 5], [7, 7], [1, 7], [3, 3, 3], [1, 3, 3], [3, 1, 1]]
KERNELS += [[taps] for taps in range(3, 12)]
F4X4 = {"kernel_shape": [3, 3], "pads": [1] * 4, "tile_shape": [4, 4], "tile_taps": [3, 3]}
TILINGS = [
    (F4X4, (21, 22)),
    (F4X4 | {"strides": [2, 2], "tile_taps": [2, 2]}, (21, 22)),
    ({"kernel_shape": [7], "dilations": [3], "tile_shape": [4], "tile_taps": [4]}, (200,)),
    ({"kernel_shape": [7], "dilations": [3], "tile_shape": [5], "tile_taps": [4]}, (200,)),
    ({"kernel_shape": [3] * 3, "tile_shape": [2, 4, 4], "tile_taps": [3] * 3}, (7, 11, 12)),
]


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def operands_for(attributes, sizes, channels=40):
    rng = np.random.default_rng(0)
    return normal(rng, 1, channels, *sizes), normal(rng, 33, channels, *attributes["kernel_shape"])


@examples(60)
@given(generators())
def test_kernel_body_and_reference_agree_at_any_size(rng):
    kernel, groups = pick(rng, KERNELS), pick(rng, [1, 1, 1, 2])
    rank, is_strided = len(kernel), rng.random() < 0.2
    attributes = {
        "strides": [2 if is_strided and k > 1 else 1 for k in kernel],
        "dilations": [1 if is_strided else pick(rng, [1, 1, 2, 5 - rank]) for _ in kernel],
        "pads": [int(rng.integers(0, k + 1)) for k in kernel * 2],
        "group": groups,
    }
    channels_in, channels_out = map(int, rng.integers(48, 90, 2))
    weights = normal(rng, groups * channels_out, channels_in, *kernel)
    listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    declared = ", ".join(["N", str(groups * channels_in), *"DHW"[:rank]])
    source = load_model(build(f"float[{declared}] x", f"y = Conv<{listed}>(x, w)", w=weights))
    (site,) = find_sites(source)
    model = to_proto(apply_rewrites(source, site.rewrites[:1]))
    assert ops(model) == "@Convolution"

    least = [(k - 1) * d + 1 for k, d in zip(kernel, attributes["dilations"], strict=True)]
    sizes = [size + int(rng.integers(0, [300, 20, 6][rank - 1])) for size in least]
    x = np.maximum(normal(rng, pick(rng, [1, 1, 2]), groups * channels_in, *sizes), 0)
    expected = reference(attributes, x, weights)
    assert_within_verifys_tolerance(run(model, {"x": x})[0], expected)
    for isa in instruction_sets():
        with mock.patch.dict(os.environ, POOLSMITH_ISA=isa):
            assert_within_verifys_tolerance(run(model, {"x": x}, native=True)[0], expected)


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize(("attributes", "sizes"), TILINGS)
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e3, 1e4, 1e5, 1e7, -1e30])
def test_an_odd_cell_touches_only_its_own_windows(isa, attributes, sizes, odd):
    x, weights = operands_for(attributes, sizes)
    x.flat[[5, 1234, 4321, x.size - 1]] = odd
    is_touched = reference(attributes, (x == odd) | np.isnan(x), np.ones_like(weights)) > 0
    actual, expected = native(attributes, x, weights, isa=isa), reference(attributes, x, weights)
    assert 0 < is_touched.mean() < 0.5
    assert_within_verifys_tolerance(actual[~is_touched], expected[~is_touched])
    assert_within_verifys_tolerance(actual[is_touched], expected[is_touched])


def constant(value):
    return f"constant {np.float32(value).view(np.uint32)}"


def summed_directly(attributes):
    return {name: value for name, value in attributes.items() if not name.startswith("tile_")}


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dilation", [1, 3])
def test_only_a_loud_passage_is_summed_directly(isa, dilation):
    attributes = TILINGS[2][0] | {"dilations": [dilation]}
    x, weights = operands_for(attributes, (6000,))
    x *= 1 + 300 * np.exp(-(np.linspace(-8, 8, 6000, dtype=np.float32) ** 2))
    actual = native(attributes, x, weights, isa=isa)
    is_direct = actual == native(summed_directly(attributes), x, weights, isa=isa)
    assert is_direct[..., 2800:3200].all()
    assert is_direct[..., :1500].mean() < 0.5
    expected = reference(attributes, x, weights)
    assert_within_verifys_tolerance(actual[~is_direct], expected[~is_direct])


@pytest.mark.parametrize(
    ("steps", "is_redone"),
    [
        ([constant(0), "max 0 1"], False),
        ([constant(1e-6), "mul 0 1"], False),
        ([constant(1e6), "mul 0 1"], False),
        (["mul 0 0"], False),
        ([constant(0), "less 1 0", "add 0 2"], False),
        ([constant(0.005), "prelu 0 1"], True),
        (["tanh 0"], True),
    ],
)
def test_tiles_are_redone_if_the_epilogue_magnifies_their_rounding(steps, is_redone):
    program = ["version 1", "input 0 1", *steps, f"output {len(steps)} 1"]
    attributes = F4X4 | {"epilogue": ";".join(program)}
    x, weights = operands_for(F4X4, (40, 40))
    x, weights = x + 0.3, 4 * (weights - 0.1)  # Most sums are negative.
    tiled = native(attributes, x, weights)
    direct = native(summed_directly(attributes), x, weights)
    assert np.array_equal(tiled, direct) == is_redone


def test_an_outlier_that_no_weight_sees_spoils_nothing():
    x, weights = operands_for(F4X4, (8, 8))
    weights[:, :, 1:] = weights[:, :, :, 1:] = 0
    x[0, 0, 3, 3] = 1e7
    expected = reference(F4X4, x, weights)
    assert_within_verifys_tolerance(native(F4X4, x, weights), expected)


@pytest.mark.parametrize(("attributes", "sizes"), TILINGS)
def test_a_window_of_zeros_gives_exactly_zero(attributes, sizes):
    x, weights = operands_for(attributes, sizes)
    x[..., sizes[-1] // 2 + 1 :] = 0
    is_zero = reference(attributes, x, weights) == 0
    assert is_zero.any()
    assert not native(attributes, x, weights)[is_zero].any()


@pytest.mark.parametrize("padding", [{"pads": [0] * 4}, {"pad_mode": "reflect"}])
def test_a_flat_image_stays_exactly_flat(padding):
    attributes = F4X4 | padding | {"epilogue": "version 1;input 0 1;neg 0;output 1 1"}
    x, weights = operands_for(attributes, (11, 70))
    x = np.concatenate([x, np.broadcast_to(x[..., :1, :1], x.shape)])
    y = native(attributes, x, weights)
    assert_within_verifys_tolerance(y, -reference(attributes, x, weights))
    assert not np.ptp(y[1], axis=(1, 2)).any()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_ends_of_the_range_stay_accurate(scale):
    x, weights = operands_for(F4X4, (9, 9))
    x *= np.float32(scale)
    assert_within_verifys_tolerance(native(F4X4, x, weights), reference(F4X4, x, weights))


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pads_with_the_inputs_own_cells(mode):
    attributes = F4X4 | {"pads": [2, 1, 3, 4], "pad_mode": mode}
    x, weights = operands_for(attributes, (6, 150))
    assert_within_verifys_tolerance(
        native(attributes, x, weights), reference(attributes, x, weights)
    )


@pytest.mark.parametrize(("attributes", "sizes"), [(F4X4, (14, 14)), (F4X4, (90, 90)), *TILINGS])
@pytest.mark.parametrize("runs", [1, 5])
def test_results_do_not_depend_on_the_threads(attributes, sizes, runs):
    """Later runs know how many threads there are, and cut the work for them."""
    x, weights = operands_for(attributes, sizes, channels=96)
    x.flat[100] = 1e7
    alone, shared = (native(attributes, x, weights, isa="", threads=n, runs=runs) for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("shape", [(33, 6, 5, 7), (33, 1, 1, 1), (6, 1, 1), (5, 7), (5, 1), (7,)])
def test_a_kernel_along_the_depth_takes_any_operand(shape):
    attributes = {
        "kernel_shape": [3, 1, 1],
        "tile_shape": [4, 1, 1],
        "tile_taps": [3, 1, 1],
        "epilogue": "version 1;input 0 1;input 2 1;add 0 1;output 2 1",
    }
    x, weights = operands_for(attributes, (8, 5, 7))
    addend = 10 * normal(np.random.default_rng(1), *shape)
    expected = reference(attributes, x, weights) + addend
    assert_within_verifys_tolerance(native(attributes, x, weights, addend), expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_image_with_a_residual(threads):
    """From this size on, the kernel fetches the tensors ahead."""
    attributes = F4X4 | {"epilogue": "version 1;input 0 1;input 2 1;add 0 1;output 2 1"}
    x, weights = operands_for(attributes, (90, 370), channels=20)
    residual = normal(np.random.default_rng(1), 1, 33, 90, 370)
    actual = native(attributes, x, weights, residual, isa="", threads=threads, runs=3)
    assert_within_verifys_tolerance(actual, reference(attributes, x, weights) + residual)


def test_weights_that_are_fed_give_the_same():
    x, weights = operands_for(F4X4, (9, 9))
    np.testing.assert_array_equal(
        native(F4X4, x, weights, constant=False), native(F4X4, x, weights)
    )


def test_an_empty_batch_or_axis():
    x, weights = operands_for(F4X4, (9, 9))
    assert native(F4X4, x[:0], weights).shape == (0, 33, 9, 9)
    only_padding = native(F4X4 | {"pads": [2] * 4}, x[:, :, :0], weights)
    np.testing.assert_array_equal(only_padding, np.zeros((1, 33, 2, 11), np.float32), strict=True)
