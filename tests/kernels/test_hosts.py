"""Hosts that are hard on a library. Each is a process of its own, as a failure would be a crash."""

import ctypes
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from itertools import product
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest

import poolsmith
from poolsmith.operators import OPERATORS
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.single_node import operator_model, run_operator
from tests.kernels.checking import instruction_sets
from tests.release.record import WRITTEN, without_fallback

# Each is an onnxruntime apart from Python's own, which is linked into its module. With an older
# package in front of the installed one, the versions differ too.
C_RUNTIMES = sorted(
    {path for root in sys.path for path in Path(root).glob("onnxruntime/capi/libonnxruntime.so.*")}
)
WINDOW = {"kernel_shape": [2]}
X = np.float32([[[1, 5, 2, 3]]])


def in_new_process(function):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


def run_on_small_stacks():
    """The recorded models hold every operator. Sessions are made on the main thread."""
    threading.stack_size(128 << 10)
    operators = set()
    for path, isa in product(WRITTEN.glob("*/*.onnx"), instruction_sets()):
        os.environ["POOLSMITH_ISA"] = isa
        model, arrays = without_fallback(ir.load(path)), np.load(path.with_suffix(".npz"))
        operators |= {node.op_type for node in model.graph}
        opened = open_session(model)
        feed = {value.name: arrays[value.name] for value in opened.get_inputs()}
        with ThreadPoolExecutor(1) as thread:
            np.testing.assert_equal(thread.submit(run, opened, feed).result(), run(opened, feed))
    return operators


def test_every_operator_runs_on_a_stack_of_128_kb():
    assert in_new_process(run_on_small_stacks) >= {each.name for each in OPERATORS.values()}


class CRuntime:
    """Just enough of onnxruntime's C API to pool `X`. The numbers are slots in its table."""

    def __init__(self, path):
        get_base = ctypes.CDLL(str(path)).OrtGetApiBase
        get_base.restype = ctypes.POINTER(c_void_p)
        self.table = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), ctypes.c_uint32)(get_base()[0])(18)
        self.environment = self.make(3, 3, b"test")

    def call(self, slot, *arguments):
        if status := ctypes.CFUNCTYPE(c_void_p)(self.table[slot])(*arguments):
            raise RuntimeError(ctypes.CFUNCTYPE(c_char_p, c_void_p)(self.table[2])(status))

    def make(self, slot, *arguments):
        made = c_void_p()
        self.call(slot, *arguments, byref(made))
        return made

    def pool(self, attributes):
        model = ir.to_proto(operator_model("MaxPool", attributes, X)).SerializeToString()
        options = self.make(10)
        self.make(29, options, os.fsencode(poolsmith.get_library_path()))
        session = self.make(8, self.environment, model, c_size_t(len(model)), options)
        data, shape = (c_void_p(X.ctypes.data), c_size_t(X.nbytes)), (c_int64 * 3)(*X.shape)
        x = self.make(49, self.make(69, 0, 0), *data, shape, c_size_t(X.ndim), 1)
        inputs = byref(c_char_p(b"x")), byref(x), c_size_t(1)
        y = self.make(9, session, None, *inputs, byref(c_char_p(b"y")), c_size_t(1))
        return ctypes.cast(self.make(51, y), ctypes.POINTER(ctypes.c_float))[:3]


def pool_in_every_runtime():
    def pool_in_python(attributes):
        return run_operator("MaxPool", attributes, X)[0].ravel().tolist()

    pools = [pool_in_python, *(CRuntime(path).pool for path in C_RUNTIMES)]
    for pool in pools:
        with pytest.raises(Exception, match="attribute 'strides'"):
            pool(WINDOW | {"strides": [0]})
    return [pool(WINDOW) for pool in pools * 2]


@pytest.mark.skipif(not C_RUNTIMES, reason="this onnxruntime package has no C library")
def test_several_runtimes_in_one_process():
    assert in_new_process(pool_in_every_runtime) == [[5, 5, 3]] * 2 * (1 + len(C_RUNTIMES))
