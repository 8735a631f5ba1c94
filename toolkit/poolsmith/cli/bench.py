"""`poolsmith bench`"""

from pathlib import Path
from typing import Annotated

import typer

from poolsmith.cli import options
from poolsmith.cli.output import say, say_json, table, warn
from poolsmith.runtime.wording import milliseconds, workload_text


def bench(
    a: Annotated[Path, typer.Argument(metavar="A", help="An ONNX model.")],
    b: Annotated[Path | None, typer.Argument(metavar="[B]", help="One to compare with it.")] = None,
    library: Annotated[
        bool, typer.Option(help="Run our operators on our kernels, or on their stock bodies.")
    ] = True,
    provider: Annotated[
        str, typer.Option(metavar="NAME", help="The execution provider of B, or of A alone.")
    ] = "CPUExecutionProvider",
    budget: options.Budget = None,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    ranges: options.Ranges = None,
    threads: options.Threads = 1,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Time one model, or two in turns, with the spread."""
    from poolsmith import optimizer

    result = optimizer.bench(
        a,
        b,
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
    rows = [
        (timing.model, *map(milliseconds, (timing.median_ms, timing.low_ms, timing.high_ms)))
        for timing in (result.a, result.b)
        if timing
    ]
    say(*table([("model", "median", "fastest", "slowest"), *rows], right={1, 2, 3}), "")
    say(f"{result.trials} sessions each, at {workload_text(result.shapes, threads)}.")
    if (last := result.b or result.a).provider != "CPUExecutionProvider":
        say(f"{'B' if result.b else 'It'} ran on {last.provider}.")
    if speedup := result.speedup:
        verdict = "faster" if speedup.low > 1 else "slower" if speedup.high < 1 else "within noise"
        say(f"B runs at {speedup} the speed of A: {verdict}.")
