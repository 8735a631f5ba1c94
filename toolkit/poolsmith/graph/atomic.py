"""Writing files so that a failure or an interrupt loses nothing."""

import os
import secrets
import stat
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from poolsmith.errors import PoolsmithError
from poolsmith.graph.access import restricted, statuses_of

_MOST_LINKS = 40

_drafts: set[Path] = set()
_renaming = threading.Lock()


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Replaces `path` with all of `content`, or leaves it as it was."""
    with replacing(Path(path)) as (file,):
        file.write(content.encode() if isinstance(content, str) else content)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Fails now as writing `path` would fail later, so that no long job is wasted."""
    with _explained(Path(path)), _draft(Path(path), ()):
        pass


def abandon_drafts() -> None:
    """For a process that is about to exit without unwinding. Nothing can be written afterwards."""
    _renaming.acquire()
    for draft in list(_drafts):
        with suppress(OSError):  # Windows deletes no file that is open.
            draft.unlink()


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Open files that take the place of `paths`, in order, once all of them are complete."""
    with _explained(paths[-1]), ExitStack() as stack:
        files = [stack.enter_context(_draft(path, statuses_of(paths))) for path in paths]
        yield files
        for file in files:
            file.flush()
            os.fsync(file.fileno())
            file.close()  # Windows renames no file that is open.
        # Interrupts reach only the main thread. None may come between a model and its data.
        with ThreadPoolExecutor(1) as apart:
            apart.submit(_rename, [Path(file.name) for file in files], paths).result()


def _rename(drafts: Sequence[Path], paths: Sequence[Path]) -> None:
    with _renaming:
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)


@contextmanager
def _draft(path: Path, replaced: Sequence[os.stat_result]) -> Iterator[BinaryIO]:
    _require_replaceable(path)
    draft = path.with_name(f".poolsmith-{secrets.token_hex(6)}.tmp")
    _drafts.add(draft)
    try:
        # An empty file shows the mode that new ones get here. The real one is never that open.
        draft.touch(exist_ok=False)
        usual = (path if path.exists() else draft).stat()
        draft.unlink()
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            if draft.stat().st_gid != usual.st_gid:
                with suppress(OSError):  # We may not be in that group.
                    os.chown(draft, -1, usual.st_gid)
            with suppress(PermissionError):  # Some file systems have no modes.
                draft.chmod(restricted(usual.st_mode & 0o777, draft.stat().st_gid, replaced))
            yield file
    finally:
        if draft.exists():
            draft.unlink()
        _drafts.discard(draft)


def _require_replaceable(path: Path) -> None:
    """A rename asks only the folder, and would replace any of these."""
    if _leads_to_descriptor(path):
        raise PoolsmithError(f"cannot write {path}: it is an open stream, not a file")
    if path.exists() and not path.is_file():
        raise PoolsmithError(f"cannot write {path}: it is a folder or a device, not a file")
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise PoolsmithError(f"cannot write {path}: it is read-only")


def _leads_to_descriptor(path: Path) -> bool:
    """As /dev/stdout does, which passes for a file when standard output goes to one."""
    for _ in range(_MOST_LINKS):
        if any(map(Path(os.path.realpath(path.parent)).match, ("/proc/*/fd", "/dev/fd"))):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise PoolsmithError(f"cannot write {path}: there is no folder {path.parent}") from error
    except OSError as error:
        raise PoolsmithError(f"cannot write {path}: {error.strerror or error}") from error
