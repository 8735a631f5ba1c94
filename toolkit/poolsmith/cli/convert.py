"""`poolsmith convert`"""

import gc
from pathlib import Path
from typing import Annotated, Literal

import typer

from poolsmith.cli import options


def convert(
    model: options.Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write. Its extension is its format.")
    ],
    to: Annotated[
        Literal["native", "stock"], typer.Option(help="Onto our operators, or back off them.")
    ] = "native",
) -> None:
    """Move every eligible site, with no timing and no verification."""
    from poolsmith.graph import require_writable, save_model
    from poolsmith.rewrite import convert_source

    gc.disable()  # A large graph is millions of live objects, which each collection would visit.
    require_writable(output)
    save_model(convert_source(model, to), output)
