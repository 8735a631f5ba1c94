"""`poolsmith bench`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poolsmith.cli import options
from poolsmith.cli.output import say, say_json, table, warn
from poolsmith.runtime.wording import counted, milliseconds, workload_text

if TYPE_CHECKING:
    from poolsmith.optimizer.benchmark import BenchResult


def bench(
    models: Annotated[
        list[Path],
        typer.Argument(metavar="A [B ...]", help="An ONNX model, and copies to compare with it."),
    ],
    library: Annotated[
        bool, typer.Option(help="Run our operators on our kernels, or on their stock bodies.")
    ] = True,
    provider: Annotated[
        str,
        typer.Option(metavar="NAME", help="The execution provider of the copies, or of A alone."),
    ] = "CPUExecutionProvider",
    budget: options.Budget = None,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    ranges: options.Ranges = None,
    threads: options.Threads = 1,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Time a model, or compare the size, speed and accuracy of its copies."""
    from poolsmith import api

    result = api.bench(
        *models,
        inputs=inputs,
        shapes=options.parse_shapes(shape),
        ranges=options.parse_ranges(ranges),
        threads=threads,
        seed=seed,
        library=library,
        budget=budget,
        provider=provider,
    )
    warn(*result.warnings)
    if json:
        say_json(result.to_dict())
        return
    _show(result)
    for other in result.other_sizes:
        say("")
        _show(other)


def _show(result: "BenchResult") -> None:
    from poolsmith.reports.int8 import measures_of

    rows = [
        {
            "model": timing.model,
            "size": f"{timing.megabytes:.1f} MB",
            "median": milliseconds(timing.median_ms),
            "fastest": milliseconds(timing.low_ms),
            "slowest": milliseconds(timing.high_ms),
            **({"speed-up": str(timing.speedup)} if timing.speedup else {}),
            **(measures_of(timing.accuracy) if timing.accuracy else {}),
        }
        for timing in result.timings
    ]
    header = list({name: None for row in rows for name in row})
    cells = ([row.get(name, "-") for name in header] for row in rows)
    say(*table([header, *cells], right=range(1, len(header))), "")
    workload = workload_text(result.shapes, result.threads, result.scalars)
    say(f"{result.trials} sessions each, at {workload}.")
    if any(timing.accuracy for timing in result.timings):
        given = counted(result.samples, "sample") if result.samples else "one generated sample"
        say(f"Accuracy is against the first model, for the worst output, on {given}.")
    if (last := result.timings[-1]).provider != "CPUExecutionProvider":
        who = "The copies" if result.timings[2:] else "B" if result.b else "It"
        say(f"{who} ran on {last.provider}.")
    if (speedup := result.speedup) and len(result.timings) == 2:
        verdict = "faster" if speedup.low > 1 else "slower" if speedup.high < 1 else "within noise"
        say(f"B runs at {speedup} the speed of A: {verdict}.")
