"""What people would run instead of poolsmith, on a whole model."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import onnx

from poolsmith import optimize
from poolsmith.graph import load_model, to_proto
from poolsmith.optimizer.workload import Workload
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.timing import Contender
from poolsmith.specs import Array


def contenders(path: Path, scratch: Path, workload: Workload) -> dict[str, Contender]:
    """Each peer that is installed, and whose result runs."""
    found: dict[str, Contender] = {}

    def enter(name: str, model: onnx.ModelProto) -> None:
        contender = workload.contender(load_model(model))
        contender()()
        found[name] = contender

    with _attempt(path, "onnxslim"):
        import onnxslim

        enter("onnxslim", onnxslim.slim(to_proto(load_model(path))))
    with _attempt(path, "ORT transformers"):
        if fused := _transformer_optimized(to_proto(load_model(path))):
            enter("ORT transformers", fused)
            onnx.save(fused, scratch / "fused.onnx")
            ours = optimize(scratch / "fused.onnx", inputs=workload.feed, threads=workload.threads)
            enter("ours on that", ours.model)
    with _attempt(path, "OpenVINO"):
        found["OpenVINO"] = _openvino(path, workload)
    with _attempt(path, "ncnn"):
        found["ncnn"] = _ncnn(path, scratch, workload)
    return found


@contextmanager
def _attempt(path: Path, peer: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # Peers print warnings, and stdout is for the table.
            yield
    except Exception as error:  # Each peer refuses in its own way.
        print(f"{path.stem}: {peer}: {error!r:.200}", file=sys.stderr)


def _transformer_optimized(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """None for a model without attention, which that tool is not for."""
    products = {y for node in model.graph.node if node.op_type == "MatMul" for y in node.output}
    if not products or all(node.op_type != "Softmax" for node in model.graph.node):
        return None
    from onnxruntime.transformers import optimizer

    logging.disable(logging.WARNING)
    fused = optimizer.optimize_by_fusion(model, "bert")
    fused.topological_sort()
    result: onnx.ModelProto = fused.model
    return result


def _openvino(path: Path, workload: Workload) -> Contender:
    os.environ["CI"] = "true"  # Otherwise importing it sends a usage event.
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": workload.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(str(path), "CPU", settings).create_infer_request()
    request.infer(dict(workload.feed))

    def start() -> Callable[[], object]:
        return lambda: request.infer(dict(workload.feed), share_inputs=True, share_outputs=True)

    return start


def _ncnn(path: Path, scratch: Path, workload: Workload) -> Contender:
    """In float32, as pnnx converts it. That can lose nodes, so the result is checked."""
    import ncnn

    source = load_model(path)
    onnx.save(to_proto(source), scratch / "peer.onnx")
    (x,) = workload.feed.values()
    shape = str(list(x.shape)).replace(" ", "")
    converting = ["pnnx", "peer.onnx", f"inputshape={shape}", "fp16=0"]
    subprocess.run(converting, cwd=scratch, check=True, capture_output=True, timeout=300)
    net = ncnn.Net()
    net.opt.num_threads = workload.threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(scratch / "peer.ncnn.param")) or net.load_model(
        str(scratch / "peer.ncnn.bin")
    ):
        raise ValueError("it does not load the converted model")

    def infer() -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x[0]).clone())
            return np.array(extractor.extract("out0")[1])

    expected = run(open_session(source), workload.feed)[0].ravel()
    np.testing.assert_allclose(infer().ravel(), expected, atol=1e-2 * np.abs(expected).max())
    return lambda: infer
