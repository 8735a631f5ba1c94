"""Printing. Names come from users' files, so nothing here reads markup or passes controls on."""

import json
import math
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

_SECONDS_BETWEEN_LOG_LINES = 3


def printable(text: object) -> str:
    """The text on one line, with control characters escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(*lines: str) -> None:
    """Results, on standard output."""
    for line in lines:
        print(printable(line))


def complain(message: str) -> None:
    """Errors, on standard error."""
    for line in f"poolsmith: {message}".split("\n"):
        print(printable(line), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Shows what is going on, on standard error: one live line, or in a log a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("starting") as status:
            yield lambda step: status.update(Text(printable(step)))
        return
    last = -math.inf

    def log(step: str) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            print(printable(step), file=sys.stderr)

    yield log


def say_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def table(rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> list[str]:
    """Lines of aligned columns. Those numbered in `right` align right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def milliseconds(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value))) if value >= 1e-3 else 3}f} ms"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def shape_text(shape: Sequence[object] | None) -> str:
    sizes = ("?" if size is None else str(size) for size in shape or ())
    return "?" if shape is None else f"[{','.join(sizes)}]"


def workload_text(shapes: Mapping[str, Sequence[int]], threads: int) -> str:
    inputs = [f"{name} {shape_text(shape)}" for name, shape in shapes.items()]
    return ", ".join([*inputs, counted(threads, "thread")])
