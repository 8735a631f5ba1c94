"""What needs a process of its own: crashes, signals, a full disk, and imports."""

import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.graph.builders import parse, weighted_model

CONVERT = ("convert", "m.onnx", "-o", "out.onnx")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Must be left as it was found."""
    monkeypatch.chdir(tmp_path)
    onnx.save(weighted_model(), "m.onnx")
    Path("out.onnx").write_bytes(b"old")
    yield
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "out.onnx"]
    assert Path("out.onnx").read_bytes() == b"old"


def start(prelude, *arguments):
    script = f"import os, signal, sys\n{prelude}\nfrom poolsmith.cli import main\nmain()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script, *arguments], text=True, **pipes)


def finish(process):
    _, errors = process.communicate()
    assert "Traceback" not in errors
    return process.returncode, errors


@pytest.mark.usefixtures("folder")
def test_a_model_that_kills_onnxruntime_gives_a_message():
    killer = """g (float[1, 16, 2, 2] x) => (float[?, ?, ?, ?] y) {
        y = MaxPool<kernel_shape = [3, 3]>(x) }"""
    onnx.save(parse(killer, opset=12), "m.onnx")
    status, errors = finish(start("", "bench", "m.onnx"))
    if status == 0:
        pytest.skip("this onnxruntime survives a kernel that is larger than its input")
    assert status == 2
    assert "m.onnx" in errors


def test_any_crash_gives_a_message():
    crash = "import typer; typer.Typer.__call__ = lambda *_, **__: os.abort()"
    status, errors = finish(start(crash, "--version"))
    assert status == 2
    assert "SIGABRT" in errors


@pytest.mark.usefixtures("folder")
def test_a_write_that_runs_out_of_room_gives_a_message():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert finish(start(limit, *CONVERT)) == (
        2,
        "poolsmith: cannot write out.onnx: File too large\n",
    )


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("stop", "deaf", "status"),
    [(signal.SIGINT, False, 130), (signal.SIGINT, True, 130), (signal.SIGKILL, False, -9)],
)
def test_a_stop_while_writing_leaves_no_partial_file(stop, deaf, status):
    stall = f"""def stall(_):
        if {deaf}:  # As Python is while onnxruntime runs.
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        print(flush=True)
        __import__("time").sleep(60)\nos.fsync = stall"""
    process = start(stall, *CONVERT)
    process.stdout.readline()
    process.send_signal(stop)
    assert finish(process)[0] == status


@pytest.mark.parametrize("arguments", ["--help", "lib", "--version", "optimize --help"])
def test_quick_commands_import_nothing_heavy(arguments):
    blocked = "sys.modules.update(dict.fromkeys(['numpy', 'onnx', 'onnx_ir', 'onnxruntime']))"
    assert finish(start(blocked, *arguments.split())) == (0, "")
