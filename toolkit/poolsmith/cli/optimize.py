"""`poolsmith optimize`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poolsmith.cli import options
from poolsmith.cli.output import (
    complain,
    milliseconds,
    percent,
    progress,
    say,
    say_json,
    table,
    workload_text,
)
from poolsmith.errors import PoolsmithError

if TYPE_CHECKING:
    from poolsmith.optimizer import OptimizeResult

_MOST_ROWS = 12


def optimize(
    model: options.Model,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write. Default: NAME.optimized.onnx."),
    ] = None,
    stock_only: Annotated[
        bool, typer.Option("--stock-only", help="Use no operator that needs the library.")
    ] = False,
    min_gain: Annotated[
        str, typer.Option(metavar="GAIN", help="What the library must add, as 2% or as 0.02.")
    ] = "2%",
    budget: options.Budget = None,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    ranges: options.Ranges = None,
    threads: options.Threads = 1,
    seed: options.Seed = 0,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Measure, keep the rewrites that win, verify, and write."""
    from poolsmith import optimizer
    from poolsmith.graph import require_writable, write_atomically
    from poolsmith.verifier import describe

    output = output or model.parent / f"{model.stem}.optimized.onnx"
    if report:
        require_writable(report)
    failure = None
    try:
        with progress() as show:
            result = optimizer.optimize(
                model,
                output,
                inputs=inputs,
                shapes=options.parse_shapes(shape),
                ranges=options.parse_ranges(ranges),
                threads=threads,
                seed=seed,
                stock_only=stock_only,
                min_gain=_parse_gain(min_gain),
                budget=budget,
                progress=show,
            )
    except optimizer.UnverifiedError as error:
        result, failure = error.result, error.verification

    if json:
        say_json({"output": str(output) if failure is None else None} | result.to_dict())
    elif failure is None:
        say(*_site_table(result), "", *table(_facts(result).items()), "", *_closing(result, output))
    if report:
        write_atomically(report, _page(result, model))
    if failure is not None:
        complain(f"{model}: nothing was written, as verification failed.\n{describe(failure)}")
        raise typer.Exit(failure.exit_code)


def _parse_gain(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError as error:
        raise PoolsmithError(f"--min-gain takes 2% or 0.02, got '{text}'") from error


def _site_table(result: "OptimizeResult") -> list[str]:
    from poolsmith.optimizer.site_reports import merged

    if not result.sites:
        return ["The model has no pooling or reduce sites."]
    kinds = merged(result.sites, lambda site: (site.op, site.decision))
    ranked = sorted(kinds, key=lambda site: -(site.share or 0))
    rows = [(site.count, site.op, percent(site.share), site.decision) for site in ranked]
    lines = table([("sites", "operator", "time", "outcome"), *rows[:_MOST_ROWS]], right={0, 2})
    if rest := sum(site.count for site in ranked[_MOST_ROWS:]):
        lines.append(f"and {rest} more, which --json and --report list")
    warned = {warning: site.names[0] for site in result.sites for warning in site.warnings}
    return lines + [f"warning: '{name}': {warning}" for warning, name in warned.items()]


def _facts(result: "OptimizeResult") -> dict[str, str]:
    verification = result.verification
    facts = {
        "measured at": workload_text(result.shapes, result.threads),
        "before": milliseconds(result.before_ms),
        "after": milliseconds(result.after_ms),
        "speed-up": result.speedup,
        "stock only": result.needs_library and result.stock_speedup,
        "no library": result.fallback_speedup,
    }
    if verification is not None:
        facts["largest error"] = f"{verification.max_error:.2g}. {verification.summary}"
    return {label: str(fact) for label, fact in facts.items() if fact}


def _closing(result: "OptimizeResult", output: Path) -> Iterator[str]:
    if result.verification is not None:
        yield from (f"note: {note}" for note in result.verification.notes)
    if not result.changed:
        yield f"Nothing was a clear gain. Wrote {output} with the graph unchanged."
    elif not result.needs_library:
        yield f"Wrote {output}. It is plain ONNX and needs no library."
    else:
        yield f"Wrote {output}. To load it on the fast kernels:"
    if result.needs_library:
        yield "    import poolsmith"
        yield f"    session = poolsmith.session({str(output)!r})"


def _page(result: "OptimizeResult", model: Path) -> str:
    from poolsmith.reports import SiteTiming, optimize_page

    def in_ms(share: float | None) -> float | None:
        return None if share is None else share * result.before_ms

    sites = [
        SiteTiming(s.names[0], s.op, s.decision, in_ms(s.share), in_ms(s.after_share), s.count)
        for s in result.sites
    ]
    summary = f"Speed-up: {result.speedup}." if result.speedup else "Nothing was a clear gain."
    facts = {label.capitalize(): fact for label, fact in _facts(result).items()}
    return optimize_page(
        model=str(model),
        summary=summary,
        facts=facts,
        sites=sites,
        verification=result.verification,
    )
