"""Runs an operator on its kernel alone, and holds the result against the reference."""

import os
from functools import cache
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from poolsmith import PoolsmithError
from poolsmith.operators import OPERATORS
from poolsmith.runtime.single_node import run_operator

FLOATS = ["float32", "float32", "float32", "float16", "float64"]
BYTES = ["uint8", "int8"]
_ROUNDING = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-12}


def examples(count):
    count *= int(os.environ.get("POOLSMITH_TEST_EFFORT", "1"))
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def run_on(isa, name, attributes, *arrays, threads=1):
    """The model has no function body, so a result can only come from the kernel."""
    with mock.patch.dict(os.environ, POOLSMITH_ISA=isa):
        return run_operator(name, attributes, *arrays, threads=threads)


@cache
def instruction_sets():
    """Those of this CPU, or the one that POOLSMITH_ISA names."""
    if chosen := os.environ.get("POOLSMITH_ISA"):
        return [chosen]

    def is_present(isa):
        try:
            run_on(isa, "ReduceSum", {}, np.ones(1, np.float32))
        except PoolsmithError as error:
            if "this CPU has" not in str(error):
                raise
            return False
        return True

    return ["baseline", *filter(is_present, ["avx2", "avx512", "sve"])]


def generators():
    """Hypothesis favours small and repeated values; geometry is better covered by plain chance."""
    return st.integers(0, 2**32).map(np.random.default_rng)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def edge_size(rng, most):
    """A small size, or one next to a multiple of a vector's lanes."""
    if rng.random() < 0.4:
        return int(rng.integers(1, min(most, 9) + 1))
    lanes = pick(rng, [4, 8, 16, 32, 64])
    return int(
        np.clip(lanes * rng.integers(1, max(1, most // lanes) + 1) + rng.integers(-1, 2), 1, most)
    )


def random_tensor(rng, shape, dtype, *, specials=True):
    if dtype == "bool":
        return np.asarray(rng.random(shape) < pick(rng, [0.05, 0.95]))
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    x = np.asarray(rng.standard_normal(shape) + pick(rng, [0, 0, -4]))
    if rng.random() < 0.2:
        x = np.asarray(x.round())
    if specials and x.size and rng.random() < 0.25:
        for _ in range(rng.integers(1, 4)):
            x.flat[rng.integers(x.size)] = pick(rng, [np.nan, -np.nan, np.inf, -np.inf])
    return x.astype(dtype)


def random_scales(rng, dtype):
    def side(dtype):
        scale = pick(rng, [0.05, 0.05, 0.11, 0.4, -0.07, 1e-4])
        return [np.array(scale, np.float32), random_tensor(rng, (), dtype)]

    first = side(dtype)
    return first + (first if rng.random() < 0.4 else side(pick(rng, BYTES)))


def check(name, attributes, *arrays, scale=None, threads=1):
    """Float errors are measured against `scale`: by default, the largest finite input or result."""
    expected = OPERATORS[name].evaluate(attributes, *arrays)
    for isa in instruction_sets():
        results = run_on(isa, name, attributes, *arrays, threads=threads)
        context = f"{isa} {name} {attributes} {arrays[0].dtype}{arrays[0].shape}"
        for got, right in zip(results, expected, strict=True):
            assert got.shape == right.shape, context
            if got.dtype.kind != "f":
                assert got.dtype == right.dtype, context
                slack = "x_scale" in OPERATORS[name].inputs
                wrong = np.abs(got.astype(int) - right.astype(int)) > 1 if slack else got != right
                assert not wrong.any(), context
                continue
            size = max(map(_largest, (arrays[0], right))) if scale is None else scale
            with np.errstate(over="ignore"):
                rounded = right.astype(got.dtype)
            tolerance = _ROUNDING[got.dtype.name] * size
            np.testing.assert_allclose(got, rounded, rtol=0, atol=tolerance, err_msg=context)


def _largest(array):
    return float(np.abs(array[np.isfinite(array)], dtype=np.float64).max(initial=1e-30))
