"""Standard output and standard error, which may be closed, full, or a pipe that nobody reads."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from poolsmith.errors import PoolsmithError

_STDOUT, _STDERR = 1, 2


def occupy_closed_streams() -> None:
    """Writing to them still fails, but can no longer land in the next file that is opened."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= _STDERR:
        pass
    os.close(descriptor)


def guard_streams() -> None:
    """From here on, a lost result is a `PoolsmithError`, and a lost message is no failure."""
    sys.stdout, sys.stderr = _Stream.over(sys.stdout, _STDOUT), _Stream.over(sys.stderr, _STDERR)


class _Stream(io.TextIOWrapper):
    @classmethod
    def over(cls, stream: TextIO | None, descriptor: int) -> TextIO:
        stream = stream or os.fdopen(descriptor, "w")
        if isinstance(stream, cls) or not isinstance(stream, io.TextIOWrapper):
            return stream
        encoding, is_prompt = stream.encoding, stream.line_buffering or descriptor == _STDERR
        # On Windows a pipe has a narrow code page, and a path may have any character.
        return cls(stream.detach(), encoding, "backslashreplace", line_buffering=is_prompt)

    def write(self, text: str) -> int:
        with self._failure_handled():
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with self._failure_handled():
            super().flush()

    @contextmanager
    def _failure_handled(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # What is still in the buffer must not fail a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if self.fileno() == _STDOUT:
                cause = error.strerror
                raise PoolsmithError(f"cannot write to standard output: {cause}") from error
