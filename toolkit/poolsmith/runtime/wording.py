"""Times, shares and shapes as text. The command line loads this, so it imports nothing heavy."""

import math
from collections.abc import Mapping, Sequence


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


def shapes_text(shapes: Mapping[str, Sequence[int]]) -> str:
    return ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items())


def workload_text(shapes: Mapping[str, Sequence[int]], threads: int) -> str:
    return ", ".join(filter(None, [shapes_text(shapes), counted(threads, "thread")]))
