"""Tolerances, and where errors are said to lie."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from poolsmith.verifier.compare.tensors import compare
from poolsmith.verifier.explain.location import heat_map, locate

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
tensors = arrays.arrays(
    st.sampled_from([np.float16, np.float32, np.float64]), arrays.array_shapes(min_dims=0)
)


@seeded
@given(tensors)
def test_one_ulp_is_never_a_difference(x):
    assert compare(x, np.where(np.isfinite(x), np.nextafter(x, x.dtype.type(0)), x)).agrees


@seeded
@given(tensors, st.sampled_from([np.nan, np.inf, -np.inf]), st.randoms())
def test_a_stray_nan_or_infinity_always_is(x, special, random):
    x, place = np.asarray(np.nan_to_num(x)), random.randrange(x.size)
    other = x.copy()
    other.flat[place] = special
    for found in (compare(x, other), compare(other, x)):
        assert not found.agrees
        assert np.flatnonzero(found.wrong).tolist() == [place]


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_tolerance_follows_the_scale(scale):
    x = np.linspace(-scale, scale, 101, dtype=np.float32)
    assert compare(x, x + np.float32(1e-6 * scale)).agrees
    assert not compare(x, x + np.float32(1e-3 * scale)).agrees


def test_large_integers_are_exact():
    assert not compare(np.array([2**62]), np.array([2**62 + 1])).agrees


def with_errors(*places):
    expected = np.ones((3, 4, 8, 8), np.float32)
    actual = expected.copy()
    for place in places:
        actual[place] = 2
    return compare(expected, actual)


@pytest.mark.parametrize(
    ("places", "words"),
    [
        ([np.s_[..., 0, :], np.s_[..., -2:]], "on the border, 2 cells deep"),
        ([np.s_[..., 2:5, 2:5]], "in the interior, away from the border"),
        ([np.s_[:, 2]], "only in channel 2"),
        ([np.s_[1]], "only in batch item 1"),
        ([np.s_[1:]], "in every batch item but the first"),
        ([np.s_[...]], "all over the tensor"),
    ],
)
def test_location(places, words):
    assert locate(with_errors(*places), channels_last=False) == words


def test_channels_last():
    assert locate(with_errors(np.s_[..., 5]), channels_last=True) == "only in channel 5"


def test_a_heat_map_keeps_a_lone_error():
    actual = np.zeros((1, 2, 200, 100), np.float32)
    actual[0, 1, -1, 0] = 3
    cells = np.array(heat_map(compare(np.zeros_like(actual), actual), channels_last=False))
    assert max(cells.shape) <= 48
    assert cells[-1, 0] == cells.sum() == 1
