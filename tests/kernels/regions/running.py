"""Runs a program on the region kernel alone, and on the reference."""

import numpy as np

from poolsmith.operators import operator_named
from tests.kernels.checking import run_on


def attributes(*statements):
    return {"program": ";".join(["version 1", *statements])}


def native(statements, *arrays, isa="baseline", threads=1):
    return run_on(isa, "Region0", attributes(*statements), *arrays, threads=threads)


def reference(statements, *arrays):
    given = attributes(*statements)
    return operator_named("Region0", given, len(arrays)).evaluate(given, *arrays)


def assert_near(actual, expected, tolerance=2e-5):
    """Relative to the largest finite value, with NaN and infinity in the same places."""
    for got, want in zip(actual, expected, strict=True):
        assert got.shape == want.shape
        if got.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        with np.errstate(over="ignore"):
            want = want.astype(got.dtype)
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=1))
        slack = max(tolerance, 2 * float(np.finfo(got.dtype).eps))
        np.testing.assert_allclose(got, want, rtol=0, atol=slack * scale)


def assert_right_on_any_number_of_threads(statements, arrays, isa):
    results = native(statements, *arrays, isa=isa)
    assert_near(results, reference(statements, *arrays))
    for one, three in zip(results, native(statements, *arrays, isa=isa, threads=3), strict=True):
        assert one.tobytes() == three.tobytes()
