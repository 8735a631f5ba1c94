"""`poolsmith inspect`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from poolsmith.cli import options
from poolsmith.cli.output import progress, say, say_json
from poolsmith.runtime.wording import counted, milliseconds, percent, shape_text, workload_text

if TYPE_CHECKING:
    from poolsmith.optimizer import InspectResult, SiteReport


def inspect(
    model: options.Model,
    run: Annotated[bool, typer.Option(help="Profile the model, or only read it.")] = True,
    skip: options.Skip = None,
    budget: options.Budget = None,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    ranges: options.Ranges = None,
    threads: options.Threads = 1,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """List each site, its share of the time, and its rewrite."""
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
            progress=show,
        )
    if json:
        say_json(result.to_dict())
        return
    for site in sorted(result.sites, key=lambda site: -(site.share or 0)):
        say(*_site(site), "")
    say(*_summary(result, threads))


def _site(site: "SiteReport") -> Iterator[str]:
    others = f" and {site.count - 1} more" if site.count > 1 else ""
    yield f"{percent(site.share):>6}  {site.op} '{site.names[0]}'{others}"
    attributes = (
        f"{name}={shape_text(value) if isinstance(value, list) else value}"
        for name, value in site.attributes.items()
    )
    shapes = f"{shape_text(site.input_shape)} -> {shape_text(site.output_shape)}"
    details = ["  ".join([shapes, *attributes]), site.decision]
    if site.nodes:
        time = "" if site.nodes_share is None else f", {percent(site.nodes_share)} of the time"
        details.append(f"{len(site.nodes)} nodes{time}: {' '.join(site.nodes)}")
    if site.kernel:
        details.append(f"kernel{'' if site.operator else ' if native'}: {site.kernel}")
    details += (f"warning: {warning}" for warning in site.warnings)
    yield from (f"        {detail}" for detail in details)


def _summary(result: "InspectResult", threads: int) -> Iterator[str]:
    sites = counted(sum(site.count for site in result.sites), "site")
    yield from result.notes
    if result.run_ms is None or result.shapes is None:
        yield f"{sites}."
        return
    workload = workload_text(result.shapes, threads, result.scalars)
    yield f"{sites}, {percent(result.share)} of {milliseconds(result.run_ms)} at {workload}."
    yield (
        f"The profile predicts {result.expected_speedup:.2f}x from these rewrites. "
        f"The model could gain at most {result.max_speedup:.2f}x."
    )
