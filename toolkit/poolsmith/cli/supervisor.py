"""Runs a command in a child process, so that a crash of onnxruntime ends in a message."""

import os
import shlex
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from poolsmith.cli.output import complain

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_INTERRUPTED = 128 + signal.SIGINT
_SECONDS_TO_UNWIND = 1


def supervise(command: Callable[[], object]) -> int:
    """The command's exit status, or 2 if its process died."""
    with tempfile.TemporaryDirectory(prefix="poolsmith-") as scratch:
        # The child stops when this pipe is written to, or closed by the parent's death.
        child_end, parent_end = os.pipe()
        _on_stop(lambda *_: os.write(parent_end, b"."))
        child = os.fork()
        if child == 0:
            _on_stop(signal.SIG_IGN)
            os.close(parent_end)
            tempfile.tempdir = scratch
            _run_child(command, child_end)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status >= 0:
        return status
    cause = (
        "the process was killed, most likely for lack of memory"
        if -status == signal.SIGKILL
        else f"onnxruntime crashed on the model with {signal.Signals(-status).name}"
    )
    complain(f"{cause}, during `{shlex.join(sys.argv[1:])}`. No model was written.")
    return 2


def _on_stop(handler: Callable[[int, FrameType | None], object] | signal.Handlers) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _run_child(command: Callable[[], object], stop_pipe: int) -> NoReturn:
    status = 0
    try:
        signal.signal(signal.SIGUSR1, signal.default_int_handler)
        threading.Thread(target=_stop_when_told, args=(stop_pipe,), daemon=True).start()
        command()
    except SystemExit as stop:
        status = int(stop.code or 0)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BaseException:
        traceback.print_exc()
        status = 2  # Python's own 1 would claim that two models differ.
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)


def _stop_when_told(stop_pipe: int) -> None:
    os.read(stop_pipe, 1)
    os.kill(os.getpid(), signal.SIGUSR1)
    time.sleep(_SECONDS_TO_UNWIND)
    # Python raises nothing until onnxruntime returns, and one run can take minutes.
    from poolsmith.graph.atomic import abandon_drafts

    abandon_drafts()
    os._exit(_INTERRUPTED)
