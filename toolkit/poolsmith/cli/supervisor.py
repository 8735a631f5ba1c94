"""Runs a command in a child process, so that a crash of onnxruntime ends in a message."""

import _thread
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from types import FrameType
from typing import NoReturn

from poolsmith.cli.output import complain
from poolsmith.cli.streams import guard_streams

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
# The child raises this in itself to unwind. On Windows nothing else can send it SIGTERM.
_UNWIND = getattr(signal, "SIGUSR1", signal.SIGTERM)
_INTERRUPTED = 128 + signal.SIGINT
_SECONDS_TO_UNWIND = 1
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1


def supervise(command: Callable[[], object]) -> int:
    """The command's exit status, or 2 if its process died. Without fork, `command` is pickled."""
    context = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    # One pipe tells the child to stop. On the other it reports its status, as Windows gives a
    # crash an exit code like any other.
    stop_reader, stop_writer = context.Pipe(duplex=False)
    status_reader, status_writer = context.Pipe(duplex=False)
    with ExitStack() as cleanup:
        scratch = None
        with suppress(OSError):  # Most commands need none, and the others will say so.
            folder = tempfile.TemporaryDirectory(prefix="poolsmith-", ignore_cleanup_errors=True)
            scratch = cleanup.enter_context(folder)
        _on_stop(lambda *_: stop_writer.send(None))
        arguments = command, scratch, stop_reader, status_writer
        child = context.Process(target=_run_child, args=arguments)  # type: ignore[attr-defined]
        child.start()
        while child.is_alive():  # On Windows no handler runs during a wait.
            child.join(_SECONDS_BETWEEN_SIGNAL_CHECKS)
    if status_reader.poll():
        return int(status_reader.recv())
    cause = _cause_of_death(child.exitcode or 0)
    complain(f"{cause}, during `{shlex.join(sys.argv[1:])}`. No model was written.")
    return 2


def _cause_of_death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"onnxruntime crashed on the model with exit code {exit_code:#x}"
    if (name := signal.Signals(-exit_code).name) == "SIGKILL":
        return "the process was killed, most likely for lack of memory"
    return f"onnxruntime crashed on the model with {name}"


def _on_stop(handler: Callable[[int, FrameType | None], object] | signal.Handlers) -> None:
    for name in _STOP_SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)


def _run_child(
    command: Callable[[], object], scratch: str | None, stop: Connection, report: Connection
) -> NoReturn:
    _on_stop(signal.SIG_IGN)
    tempfile.tempdir = scratch
    guard_streams()
    status = 0
    try:
        signal.signal(_UNWIND, signal.default_int_handler)
        threading.Thread(target=_stop_when_told, args=(stop, report), daemon=True).start()
        command()
    except SystemExit as exit_request:
        status = int(exit_request.code or 0)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BaseException:
        traceback.print_exc()
        status = 2  # Python's own 1 would claim that two models differ.
    finally:
        try:
            sys.stdout.flush()
        finally:
            _exit(status, report)


def _stop_when_told(stop: Connection, report: Connection) -> None:
    """The parent's death tells it too."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([stop, parent.sentinel])
    _thread.interrupt_main(_UNWIND)
    time.sleep(_SECONDS_TO_UNWIND)
    # Python raises nothing until onnxruntime returns, and one run can take minutes.
    from poolsmith.graph.atomic import abandon_drafts

    abandon_drafts()
    _exit(_INTERRUPTED, report)


def _exit(status: int, report: Connection) -> NoReturn:
    try:
        report.send(status)
    finally:
        os._exit(status)
