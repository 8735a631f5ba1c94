"""Runs a command in a child process, so that a crash of onnxruntime ends in a message."""

import os
import shlex
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from poolsmith.cli.output import complain

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def supervise(command: Callable[[], object]) -> int:
    """The command's exit status, or 2 if its process died."""
    with tempfile.TemporaryDirectory(prefix="poolsmith-") as scratch:
        lifeline, held_end = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        child = os.fork()
        if child == 0:
            os.close(held_end)
            tempfile.tempdir = scratch
            _run_child(command, lifeline)
        _on_stop(lambda *_: os.kill(child, signal.SIGINT))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        _on_stop(signal.SIG_IGN)
    if status >= 0:
        return status
    cause = (
        "the process was killed, most likely for lack of memory"
        if -status == signal.SIGKILL
        else f"onnxruntime crashed on the model with {signal.Signals(-status).name}"
    )
    complain(f"{cause}, during `{shlex.join(sys.argv[1:])}`. No model was written.")
    return 2


def _run_child(command: Callable[[], object], lifeline: int) -> NoReturn:
    threading.Thread(target=_stop_when_orphaned, args=(lifeline,), daemon=True).start()
    status = 0
    try:
        _on_stop(_interrupt)
        command()
    except SystemExit as stop:
        status = int(stop.code or 0)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BaseException:
        traceback.print_exc()
        status = 2  # Python's own 1 would claim that two models differ.
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)


def _on_stop(handler: Callable[[int, FrameType | None], object] | signal.Handlers) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Ctrl-C arrives twice, from the terminal and from the parent. Cleaning up must not be cut off.
    _on_stop(lambda *_: None)
    raise KeyboardInterrupt


def _stop_when_orphaned(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGINT)
