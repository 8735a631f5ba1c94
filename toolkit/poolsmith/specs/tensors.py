"""Names for arrays and for shapes whose sizes may be unknown."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

Dim = int | str | None
"""A size: a number, a symbol or an expression over symbols, or unknown."""

Shape = tuple[Dim, ...]
