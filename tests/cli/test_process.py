"""What needs a process of its own: crashes, signals, a full disk, and imports."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.graph.builders import parse, weighted_model

CONVERT = ("convert", "m.onnx", "-o", "out.onnx")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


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
    return subprocess.Popen([sys.executable, "-c", script, *arguments], text=True, **PIPES)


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


def redirected(redirection, arguments):
    script = "from poolsmith.cli import main; main()"
    shell = ["sh", "-c", f'"$0" -c "$1" {arguments} {redirection}', sys.executable, script]
    return subprocess.Popen(shell, text=True, **PIPES)


VERIFY = "verify m.onnx m.onnx"
FULL = pytest.mark.skipif(not Path("/dev/full").exists(), reason="the system has no full device")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("redirection", [">&-", pytest.param(">/dev/full", marks=FULL)])
@pytest.mark.parametrize(
    "arguments", [VERIFY, f"{VERIFY} --json", "convert m.onnx -o -", "--help", "--version", "lib"]
)
def test_a_lost_result_is_one_line_and_no_verdict(arguments, redirection):
    status, errors = finish(redirected(redirection, arguments))
    assert status == 2
    assert re.fullmatch(r"poolsmith: cannot write to standard output: [\w ]+\n", errors)


@pytest.mark.usefixtures("folder")
def test_a_pipe_that_nobody_reads_gives_no_verdict():
    with start("", *VERIFY.split()) as process:
        process.stdout.close()
        assert process.stderr.read() == "poolsmith: cannot write to standard output: Broken pipe\n"
        assert process.wait() == 2


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("redirection", ["2>&-", pytest.param("2>/dev/full", marks=FULL)])
@pytest.mark.parametrize(("b", "status"), [("m.onnx", 0), ("absent.onnx", 2)])
def test_lost_messages_change_neither_the_status_nor_the_result(b, status, redirection):
    process = redirected(redirection, f"verify m.onnx {b} --json")
    assert ("error" in json.loads(process.communicate()[0])) == (status == 2)
    assert process.returncode == status


@pytest.mark.usefixtures("folder")
def test_without_a_temporary_folder_only_what_needs_one_fails():
    none = "import tempfile; tempfile._candidate_tempdir_list = lambda: ['absent']"
    assert finish(start(none, "--help")) == (0, "")
    status, errors = finish(start(none, "inspect", "m.onnx"))
    assert status == 2
    assert errors.endswith("poolsmith: No usable temporary directory found in ['absent']\n")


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
        for _ in range(6000):
            __import__("time").sleep(0.01)\nos.fsync = stall"""
    process = start(stall, *CONVERT)
    process.stdout.readline()
    process.send_signal(stop)
    assert finish(process)[0] == status


def start_without_fork(tmp_path, in_every_process, *arguments):
    """With the `os` and `signal` of Windows. A spawned child runs the script's top again."""
    script = f"""import os, signal
del os.fork, signal.SIGHUP, signal.SIGUSR1
{in_every_process}
from poolsmith.cli import main
if __name__ == "__main__":
    main()"""
    (path := tmp_path / "windows.py").write_text(script)
    return subprocess.Popen([sys.executable, path, *arguments], text=True, **PIPES)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("", "cannot read absent.onnx"),
        # What abort() does on Windows. Our own status 3 means that nothing was proved.
        ("import typer; typer.Typer.__call__ = lambda *_, **__: os._exit(3)", "exit code 0x3"),
    ],
)
def test_failures_are_reported_without_fork(tmp_path, fault, message):
    process = start_without_fork(tmp_path, fault, "convert", "absent.onnx", "-o", tmp_path / "m")
    status, errors = finish(process)
    assert status == 2
    assert message in errors


@pytest.mark.usefixtures("folder")
def test_a_stop_leaves_no_partial_file_without_fork(tmp_path_factory):
    stall = "import time; os.fsync = lambda _: (print(flush=True), time.sleep(60))"
    process = start_without_fork(tmp_path_factory.mktemp("script"), stall, *CONVERT)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 130


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("command", ["bench m.onnx", "verify m.onnx m.onnx", "inspect m.onnx"])
def test_a_missing_onnxruntime_gives_a_message(command):
    status, errors = finish(start("sys.modules['onnxruntime'] = None", *command.split()))
    assert status == 2
    assert "pip install onnxruntime" in errors


@pytest.mark.parametrize("arguments", ["--help", "lib", "--version", "optimize --help"])
def test_quick_commands_import_nothing_heavy(arguments):
    blocked = "sys.modules.update(dict.fromkeys(['numpy', 'onnx', 'onnx_ir', 'onnxruntime']))"
    assert finish(start(blocked, *arguments.split())) == (0, "")


def test_serving_a_model_does_not_import_pydantic():
    script = "import poolsmith, sys; poolsmith.session; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    onnx.save(weighted_model(), "m.onnx")
    process = start("", "optimize", "m.onnx", "-o", "快.onnx", "--budget", "1")
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "\\u5feb.onnx" in output
