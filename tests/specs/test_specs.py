"""Shape inference and the reference, against loops that follow the ONNX text."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolsmith.errors import InvalidAttributeError
from poolsmith.specs import PoolKind, PoolSpec, Window, evaluate
from poolsmith.specs.onnx import infer, pool_attributes

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
pads = st.tuples(st.integers(0, 7), st.integers(0, 7))
windows = st.builds(
    Window, st.integers(1, 5), st.integers(1, 4), st.integers(1, 3), pads, st.booleans()
)


def count_by_the_text(window, size):
    before, after = window.pads
    rounding = math.ceil if window.ceil_mode else math.floor
    count = rounding((size + before + after - window.extent) / window.stride + 1)
    starts_in_padding = (count - 1) * window.stride >= size + before
    return max(0, count - (window.ceil_mode and starts_in_padding))


@seeded
@given(windows, st.integers(1, 20))
def test_count_follows_the_text(window, size):
    assert window.count(size) == count_by_the_text(window, size)


@seeded
@given(windows, windows, st.integers(30, 60))
def test_symbolic_sizes_evaluate_to_the_counts(first, second, size):
    expression = second.output_size(first.output_size("n"))
    assert max(0, eval(expression, {"n": size})) == second.count(first.count(size))


@seeded
@given(windows, st.integers(1, 12), st.booleans())
def test_average_follows_the_text(window, size, count_include_pad):
    x = np.arange(size, dtype=np.float32) ** 2
    before, after = window.pads
    expected = []
    for start in range(-before, window.count(size) * window.stride - before, window.stride):
        taps = range(start, start + window.extent, window.dilation)
        cells = [x[tap] for tap in taps if 0 <= tap < size]
        divisor = sum(tap < size + after for tap in taps) if count_include_pad else len(cells)
        expected.append(sum(map(float, cells)) / divisor if divisor else math.nan)
    spec = PoolSpec(PoolKind.AVERAGE, (1, 1, size), (window,), count_include_pad=count_include_pad)
    np.testing.assert_allclose(evaluate(spec, x[None, None]).ravel(), expected)
    assert infer("AveragePool", pool_attributes(spec), spec.input_shape) == spec


def test_same_pads_become_explicit_where_the_size_allows():
    attributes = {"kernel_shape": [4, 4, 4], "strides": [2, 1, 2], "auto_pad": "SAME_LOWER"}
    spec = infer("MaxPool", attributes, ("n", 3, 9, "h", "w"))
    assert [window.pads for window in spec.windows] == [(2, 1), (2, 1), "SAME_LOWER"]
    assert spec.output_shape == ("n", 3, 5, "h", "(w + 1)//2")


def test_axes_are_sorted_and_counted_once():
    spec = infer("ReduceSum", {"axes": [-1, 0, 2], "keepdims": 0}, (2, "t", 4))
    assert (spec.axes, spec.output_shape) == ((0, 2), ("t",))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("MaxPool", {"kernel_shape": [2]}),
        ("MaxPool", {"kernel_shape": [2, 2], "strides": [0, 1]}),
        ("MaxPool", {"kernel_shape": [2, 2], "pads": [1, 1]}),
        ("MaxPool", {"kernel_shape": [2, 2], "auto_pad": "SAME"}),
        ("LpPool", {"kernel_shape": [2, 2], "p": 0}),
        ("ReduceMax", {"axes": [4]}),
    ],
)
def test_an_invalid_attribute_is_named(op, attributes):
    with pytest.raises(InvalidAttributeError, match=f"'{list(attributes)[-1]}'"):
        infer(op, attributes, (1, 2, 8, 8))
