"""Writing files so that a failure or an interrupt loses nothing."""

import os
import secrets
import shutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from poolsmith.errors import PoolsmithError


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Replaces `path` with all of `content`, or leaves it as it was."""
    with replacing(Path(path)) as (file,):
        file.write(content.encode() if isinstance(content, str) else content)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Fails now as writing `path` would fail later, so that no long job is wasted."""
    with _explained(Path(path)), _draft(Path(path)):
        pass


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Open files that take the place of `paths`, in order, once all of them are complete."""
    with _explained(paths[-1]), ExitStack() as stack:
        files = [stack.enter_context(_draft(path)) for path in paths]
        yield files
        for file in files:
            file.flush()
            os.fsync(file.fileno())
        with _uninterrupted():
            for file, path in zip(files, paths, strict=True):
                Path(file.name).replace(path)


@contextmanager
def _draft(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        raise PoolsmithError(f"cannot write {path}: it is a folder or a device, not a file")
    draft = path.with_name(f".poolsmith-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise PoolsmithError(f"cannot write {path}: there is no folder {path.parent}") from error
    except OSError as error:
        raise PoolsmithError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A model must not be left beside the data file of another."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
