"""Optimises and verifies a model with the installed package, on any system.

Fails unless the written model uses our operators, and they run on the native kernels.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

import poolsmith

SOURCE = Path(__file__).resolve().parents[1] / "models" / "ssim.onnxtxt"


def run(*arguments: str | Path) -> None:
    program = "from poolsmith.cli import main; main()"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)


with tempfile.TemporaryDirectory() as folder:
    fast = Path(folder, "schnell-快.onnx")
    run("optimize", SOURCE, "-o", fast, "--budget", "20")
    run("verify", SOURCE, fast)

    model = onnx.load(fast)
    assert any(node.domain == "ai.poolsmith" for node in model.graph.node)
    del model.functions[:]  # Now only the library can supply those nodes.
    onnx.save(model, fast)
    poolsmith.session(fast)
