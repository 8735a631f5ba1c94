"""Everyone who runs a case, each with its input and outputs bound beforehand."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime

import poolsmith
from benchmarks.operators.cases import Case, aligned_like
from benchmarks.operators.regions import RegionCase
from poolsmith.specs import Array

os.environ["CI"] = "true"  # Or importing OpenVINO tries to send a usage event.


@dataclass(frozen=True)
class Entry:
    run: Callable[[], object]
    outputs: Callable[[], list[Array]] | None
    """Of the latest run. The floor computes nothing."""


def ours(case: Case, threads: int, isa: str = "") -> Entry:
    with mock.patch.dict(os.environ, {"POOLSMITH_ISA": isa} if isa else {}):
        return _bound_session(case, case.native_model(), threads, poolsmith.get_library_path())


def stock(case: Case, threads: int, opset: int) -> Entry:
    return _bound_session(case, case.stock_model(opset), threads)


def openvino(case: Case, threads: int) -> Entry:
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    model = core.read_model(case.stock_model(18).SerializeToString())
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    outputs = _outputs(case)
    request.set_input_tensor(openvino.Tensor(case.x, shared_memory=True))
    for index, output in enumerate(outputs):
        request.set_output_tensor(index, openvino.Tensor(output, shared_memory=True))
    # The wrapper's own infer() spends tens of microseconds in Python.
    infer = partial(super(openvino.InferRequest, request).infer, {}, True, False)
    return Entry(infer, lambda: outputs)


def pytorch(case: Case, threads: int) -> Entry:
    import torch

    torch.set_num_threads(threads)
    run = _torch_call(torch, case)

    def outputs() -> list[Array]:
        result = run()
        result = result[0] if case.indices else result
        if case.transposed and "kernel_shape" in case.attrs:
            result = result.movedim(1, -1)
        return [(result.int_repr() if result.is_quantized else result).numpy()]

    return Entry(run, outputs)


def xnnpack(case: Case, threads: int) -> Entry:
    """It pools only channels last. An 8-bit input is turned that way for it, before the timing."""
    from ai_edge_litert.interpreter import Interpreter

    from benchmarks.operators.litert import model_of

    must_turn = "kernel_shape" in case.attrs and not case.channels_last
    if must_turn and (case.x.itemsize > 1 or case.x.ndim != 4):
        raise NotImplementedError("it pools only channels-last images")
    axis = 1 if must_turn else -1
    # LiteRT puts an odd cell of padding at the end, and these cases at the start.
    mirrored = (1, 2) if case.attrs.get("pads", [0])[0] else ()
    x, y = (np.flip(np.moveaxis(a, axis, -1), mirrored) for a in (case.x, case.expected[0]))
    interpreter = Interpreter(model_content=model_of(case, x, y), num_threads=threads)
    interpreter.allocate_tensors()
    if all(node["op_name"] != "DELEGATE" for node in interpreter._get_ops_details()):
        raise NotImplementedError("its delegate leaves the node to LiteRT")
    interpreter.set_tensor(0, x)
    return Entry(
        interpreter.invoke,
        lambda: [np.moveaxis(np.flip(interpreter.get_tensor(1), mirrored), -1, axis)],
    )


def floor(case: Case) -> Entry:
    size = sum(array.nbytes for array in case.expected)
    out = aligned_like(np.zeros(size, np.uint8), case.output_distance)
    arguments = [case.read.ctypes.data_as(ctypes.c_void_p), ctypes.c_size_t(case.read.nbytes)]
    arguments += [out.ctypes.data_as(ctypes.c_void_p), ctypes.c_size_t(out.nbytes)]
    return Entry(partial(_floor_library().read_and_write, *arguments), None)


def floor_in_a_call(case: Case) -> Entry:
    """The floor, and a run of a stock node on one cell: the least that onnxruntime could take."""
    move = floor(case).run
    call = stock(Case("", "ReduceSum", [1], "float32", {}, axes=[0]), 1, 18).run
    return Entry(lambda: (move(), call()), None)


def _outputs(case: Case) -> list[Array]:
    return [aligned_like(np.zeros_like(array), case.output_distance) for array in case.expected]


def _bound_session(case: Case, model: onnx.ModelProto, threads: int, library: str = "") -> Entry:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if library:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding, outputs = session.io_binding(), _outputs(case)
    binding.bind_cpu_input("x", case.x)
    for info, array in zip(model.graph.output, outputs, strict=True):
        binding.bind_output(info.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    binding.arrays = case.x, outputs  # It holds only their addresses.
    return Entry(partial(session.run_with_iobinding, binding), lambda: outputs)


def _torch_call(torch: Any, case: Case) -> Callable[[], Any]:
    x, attrs = torch.from_numpy(case.x), case.attrs
    if isinstance(case, RegionCase):
        constants = map(torch.from_numpy, case.arrays.values())
        return partial(case.in_pytorch, torch.nn.functional, x, *constants)
    if case.quantization:
        raise NotImplementedError("PyTorch's quantised pools cannot change the scale")
    if "kernel_shape" not in attrs:
        norm = torch.linalg.vector_norm
        reduce = {
            "ReduceMean": torch.mean,
            "GlobalAveragePool": torch.mean,
            "ReduceSum": torch.sum,
            "ReduceMax": torch.amax,
            "GlobalMaxPool": torch.amax,
            "ReduceMin": torch.amin,
            "ReduceL1": partial(norm, ord=1),
            "ReduceL2": norm,
            "ReduceLogSumExp": torch.logsumexp,
        }[case.op]
        y = torch.from_numpy(_outputs(case)[0])
        return partial(reduce, x, dim=case.reduced_axes, keepdim=True, out=y)
    x = x.movedim(-1, 1) if case.transposed else x
    rank, functions = x.ndim - 2, torch.nn.functional
    window = attrs["kernel_shape"], attrs["strides"], attrs["pads"][:rank]
    if case.op == "MaxPool":
        pool = getattr(functions, f"max_pool{rank}d")
        return partial(pool, x, *window, attrs.get("dilations", 1), return_indices=case.indices)
    average = getattr(functions, f"avg_pool{rank}d")
    if case.op == "LpPool":
        return lambda: average(x * x, *window, divisor_override=1).sqrt_()
    return partial(average, x, *window, count_include_pad=bool(attrs.get("count_include_pad")))


@cache
def _floor_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "floor.so"
        source = Path(__file__).with_name("floor.cc")
        subprocess.run(
            ["c++", "-O2", "-march=native", "-shared", "-fPIC", source, "-o", built], check=True
        )
        return ctypes.CDLL(str(built))
