"""The memory that a model takes in a program that serves it."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx_ir as ir

from poolsmith.graph import save_model
from poolsmith.runtime.library import get_library_path
from poolsmith.runtime.sessions import Feed

_PROBE = Path(__file__).with_name("memory_probe.py")


def megabytes_of(model: ir.Model, feed: Feed, *, threads: int, library: bool) -> float | None:
    """None if the process that measures it fails, as it may for lack of memory.

    It is a new process, since this one has freed memory that a session would reuse unseen.
    """
    with tempfile.TemporaryDirectory(prefix="poolsmith-") as folder:
        save_model(model, path := Path(folder, "model.onnx"))
        job = str(path), dict(feed), threads, get_library_path() if library else None
        command = [sys.executable, "-P", str(_PROBE)]
        probe = subprocess.run(command, input=pickle.dumps(job), capture_output=True)
    return None if probe.returncode else int(probe.stdout.split()[-1]) / 1e6
