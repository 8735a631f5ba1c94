import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest

import poolsmith
from poolsmith import PoolsmithError
from poolsmith.graph import load_model, to_proto
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.single_node import kernel_name, operator_model, run_operator
from tests.graph.builders import parse

X = np.random.default_rng(0).standard_normal((4, 16, 64, 64), np.float32)
WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2]}


def max_pooled(x):
    return x.reshape(4, 16, 32, 2, 32, 2).max((3, 5))


def kernel_only():
    """With no body, a result can only have come from the library."""
    return to_proto(operator_model("MaxPool", WINDOW, X))


@pytest.mark.parametrize("threads", [1, 3])
def test_one_session_serves_eight_threads_at_once(threads):
    session = poolsmith.session(kernel_only(), threads=threads)

    def is_right(shift):
        x = np.roll(X, shift)
        expected = max_pooled(x)
        return all(np.array_equal(session.run(None, {"x": x})[0], expected) for _ in range(25))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(8)))


def test_registering_the_library_twice_is_harmless():
    options = ort.SessionOptions()
    options.register_custom_ops_library(poolsmith.get_library_path())
    for _ in range(2):
        (y,) = poolsmith.session(kernel_only(), options=options).run(None, {"x": X})
        assert np.array_equal(y, max_pooled(X))


@pytest.mark.parametrize("native", [True, False])
def test_an_operator_runs_alone(native):
    assert np.array_equal(run_operator("MaxPool", WINDOW, X, native=native)[0], max_pooled(X))


def test_a_kernel_is_named_with_its_instruction_set(monkeypatch):
    monkeypatch.setenv("POOLSMITH_ISA", "baseline")
    name = kernel_name("MaxPool", WINDOW, [(ir.DataType.FLOAT, X.shape)])
    assert re.fullmatch(r"(baseline|sse2|neon)/\w+", name)


def test_onnxruntime_failures_become_ours():
    with pytest.raises(PoolsmithError, match=r"cannot load .*Thing"):
        poolsmith.session(parse("g (float[1] x) => (float[1] y) { y = other.Thing(x) }"))
    opened = open_session(load_model(kernel_only()))
    with pytest.raises(PoolsmithError, match=r"cannot run .*rank"):
        run(opened, {"x": X[0]})
