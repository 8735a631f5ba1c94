"""`poolsmith inspect`"""

from typing import Annotated

import typer

from poolsmith.cli import options
from poolsmith.cli.output import progress, say_json


def inspect(
    model: options.Model,
    run: Annotated[bool, typer.Option(help="Profile the model, or only read it.")] = True,
    all_layers: Annotated[
        bool, typer.Option("--all", help="List every operator, and each rewrite in detail.")
    ] = False,
    skip: options.Skip = None,
    budget: options.Budget = None,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    ranges: options.Ranges = None,
    threads: options.Threads = 1,
    seed: options.Seed = 0,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Show where a model's time goes, and what to do about it."""
    from poolsmith import api

    with progress() as show:
        result = api.inspect(
            model,
            inputs=inputs,
            shapes=options.parse_shapes(shape),
            ranges=options.parse_ranges(ranges),
            threads=threads,
            seed=seed,
            run=run,
            budget=budget,
            skip=skip,
            all_layers=all_layers,
            report=report,
            progress=show,
        )
    if json:
        say_json(result.to_dict())
    else:
        print(result)
