"""The compiled library, as a host program meets it."""

import ctypes
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import poolsmith
from poolsmith.operators import OPERATORS

WINDOW = {"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]}
# No function bodies: it loads only with the library.
POOL_THEN_MEAN = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21, "ai.poolsmith" : 1]>
    pool_then_mean (float[1, 8, h, w] x) => (float[1, 8, h, w] pooled, float[1, 8, 1, w] mean) {
        pooled = ai.poolsmith.NativeMaxPool <kernel_shape = [5, 5], pads = [2, 2, 2, 2]> (x)
        mean = ai.poolsmith.NativeReduceMean <axes = [2]> (pooled)
    }
""").SerializeToString()


def binutils(*command):
    return subprocess.check_output([*command, poolsmith.get_library_path()], text=True)


def options(threads=1):
    created = ort.SessionOptions()
    created.intra_op_num_threads = threads
    created.register_custom_ops_library(poolsmith.get_library_path())
    return created


def sample(seed):
    """Each seed has sizes of its own, so that callers cannot share a plan unnoticed."""
    x = np.random.default_rng(seed).normal(size=(1, 8, 60 + 9 * seed, 130 - 7 * seed))
    x = x.astype(np.float32)
    (pooled,) = OPERATORS["MaxPool"].evaluate(WINDOW, x)
    return x, pooled


def assert_runs(session, x, pooled):
    actual, mean = session.run(None, {"x": x})
    np.testing.assert_array_equal(actual, pooled)
    np.testing.assert_allclose(mean, pooled.mean(2, keepdims=True), rtol=1e-5)


def test_exports_only_its_entry_point():
    symbols = binutils("nm", "--dynamic", "--defined-only", "--format=posix").splitlines()
    assert [re.split("[ @]", line)[0] for line in symbols] == ["RegisterCustomOps"]


def test_needs_neither_python_nor_onnxruntime():
    needed = set(re.findall(r"\(NEEDED\).*\[(?:lib)?([a-z_+]+)", binutils("readelf", "--dynamic")))
    assert {"c"} <= needed <= {"c", "m", "stdc++", "c++", "gcc_s", "pthread", "ld"}


def test_is_under_5_megabytes():
    assert Path(poolsmith.get_library_path()).stat().st_size < 5_000_000


@pytest.mark.parametrize("intra_op_threads", [1, 3])
def test_one_session_from_eight_threads(intra_op_threads):
    session = ort.InferenceSession(POOL_THEN_MEAN, options(intra_op_threads))

    def hammer(seed):
        x, pooled = sample(seed)
        for _ in range(20):
            assert_runs(session, x, pooled)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hammer, range(8)))


def test_registering_twice_is_harmless():
    twice = options()
    twice.register_custom_ops_library(poolsmith.get_library_path())
    assert_runs(ort.InferenceSession(POOL_THEN_MEAN, twice), *sample(0))


def test_a_session_outlives_the_others():
    first = ort.InferenceSession(POOL_THEN_MEAN, options())
    second = ort.InferenceSession(POOL_THEN_MEAN, options())
    del first
    assert_runs(second, *sample(0))


def test_refuses_an_onnxruntime_before_1_23():
    """The host is a stand-in for 1.22, of which the library may only ask for an error status."""
    messages, version = [], ctypes.create_string_buffer(b"1.22.1")

    @ctypes.CFUNCTYPE(c_void_p, ctypes.c_int, ctypes.c_char_p)
    def create_status(_, message):
        messages.append(message.decode())
        return 1

    def table(*functions):
        return (c_void_p * len(functions))(*(ctypes.cast(f, c_void_p) for f in functions))

    api = table(create_status)
    get_api = ctypes.CFUNCTYPE(c_void_p, ctypes.c_uint32)(
        lambda wanted: ctypes.addressof(api) if wanted <= 22 else None
    )
    get_version = ctypes.CFUNCTYPE(c_void_p)(lambda: ctypes.addressof(version))
    library = ctypes.CDLL(poolsmith.get_library_path())
    assert library.RegisterCustomOps(None, table(get_api, get_version))
    assert messages == ["poolsmith needs onnxruntime 1.23 or newer, but this is 1.22.1"]
