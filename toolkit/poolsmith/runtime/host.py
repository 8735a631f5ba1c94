"""The machine that a measurement holds for."""

import os
import platform
import re
from pathlib import Path

import numpy as np
import onnx_ir as ir

from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.single_node import kernel_name
from poolsmith.runtime.wording import counted

_CPU_INFO = Path("/proc/cpuinfo")


def cpu_name() -> str:
    listed = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    found = re.search(r"^model name\s*: (.+)$", listed, re.MULTILINE)
    return found[1].strip() if found else platform.processor() or platform.machine()


def instruction_set() -> str:
    """The one that our kernels use here, or "none" without the library."""
    if not has_library():
        return "none"
    return kernel_name("GlobalMaxPool", {}, [(ir.DataType.FLOAT, (1, 1, 2))]).partition("/")[0]


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def saturates_int8_sums() -> bool:
    """Whether onnxruntime adds products of uint8 and int8 in 16 bits, as on x86 without VNNI."""
    codes, weights = np.full((16, 64), 255, np.uint8), np.full((64, 16), 127, np.int8)
    x = ir.val("x", ir.DataType.UINT8, ir.Shape(codes.shape))
    w = ir.val("w", ir.DataType.INT8, const_value=ir.tensor(weights, name="w"))
    node = ir.node("MatMulInteger", [x, w], outputs=[ir.val("y", ir.DataType.INT32)])
    graph = ir.Graph([x], node.outputs, nodes=[node], initializers=[w], opset_imports={"": 13})
    (sums,) = run(open_session(ir.Model(graph, ir_version=8), library=False), {"x": codes})
    return bool((sums != 64 * 255 * 127).any())


def thread_warnings(threads: int) -> tuple[str, ...]:
    if threads <= cores():
        return ()
    return (
        f"{threads} threads share {counted(cores(), 'core')} here, "
        "so the timings do not hold for a machine with more",
    )
