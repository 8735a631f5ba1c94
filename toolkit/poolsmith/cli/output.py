"""Printing. Names come from users' files, so nothing here reads markup or passes controls on."""

import json
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any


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
