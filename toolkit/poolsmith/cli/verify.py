"""`poolsmith verify`"""

from pathlib import Path
from typing import Annotated

import typer

from poolsmith.cli import options
from poolsmith.cli.output import say, say_json


def verify(
    a: Annotated[Path, typer.Argument(metavar="A", help="The model that is taken to be right.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The model to check against it.")],
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    ranges: options.Ranges = None,
    seed: options.Seed = 0,
    threads: options.Threads = 1,
    rtol: Annotated[
        float | None, typer.Option(help="Relative tolerance of the outputs. Default: by type.")
    ] = None,
    atol: Annotated[
        float | None, typer.Option(help="Absolute tolerance of the outputs. Default: by scale.")
    ] = None,
    library: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.so", help="Another custom-op library. Repeatable."),
    ] = None,
    save_repro: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the smallest pair that shows a mismatch."),
    ] = None,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Check that two models compute the same thing, and show where they first part."""
    from poolsmith import verifier
    from poolsmith.graph import require_writable, write_atomically
    from poolsmith.verifier.explain.text import lines_of

    if report:
        require_writable(report)
    result = verifier.verify(
        a,
        b,
        inputs=inputs,
        shapes=options.parse_shapes(shape),
        ranges=options.parse_ranges(ranges),
        seed=seed,
        threads=threads,
        rtol=rtol,
        atol=atol,
        libraries=[path.absolute() for path in library or ()],
        save_repro=save_repro,
    )
    if json:
        say_json(result.to_dict())
    else:
        say(*lines_of(result))
    if report:
        from poolsmith.reports import verify_page

        write_atomically(report, verify_page(result))
    raise typer.Exit(result.exit_code)
