"""The figures of an `OptimizeResult` in words, for the terminal and for the page."""

from math import prod

from poolsmith.optimizer.results import OptimizeResult
from poolsmith.reports import SiteTiming, optimize_page
from poolsmith.reports.int8 import int8_facts
from poolsmith.runtime.wording import milliseconds, percent, shapes_text, workload_text


def facts_of(result: OptimizeResult) -> dict[str, str]:
    facts = {
        "measured at": workload_text(result.shapes, result.threads, result.scalars),
        "before": milliseconds(result.before_ms),
        "after": milliseconds(result.after_ms),
        "speed-up": result.speedup,
        "stock only": result.needs_library and result.stock_speedup,
        "all cores": result.all_cores_speedup,
        "no library": result.fallback_speedup,
    }
    for number, size in enumerate(result.sizes[1:], start=2):
        change = f" to {milliseconds(size.after_ms)}, {size.speedup}" if size.speedup else ""
        before = milliseconds(size.before_ms)
        facts[f"size {number}"] = f"{shapes_text(size.shapes)}: {before}{change}"
    if (before_mb := result.before_mb) is not None and (after_mb := result.after_mb) is not None:
        added = round(after_mb) - round(before_mb)
        facts["memory"] = f"{before_mb:.0f} MB to {after_mb:.0f} MB ({added:+} MB)"
    facts |= int8_facts(result.int8) if result.int8 else {}
    if (verification := result.verification) is not None:
        facts["largest error"] = f"{verification.max_error:.2g}. {verification.summary}"
    return {label: str(fact) for label, fact in facts.items() if fact}


def shortfall_of(result: OptimizeResult) -> str:
    """Why the result is not faster, as a sentence. Empty if it gained all that was found."""
    if not result.untried_share:
        return "" if result.changed else "Nothing was a clear gain."
    return (
        f"The budget ran out before rewrites for {percent(result.untried_share)} of the run time "
        "were tried: a larger --budget may find a gain there."
    )


def page_of(result: OptimizeResult, model: str) -> str:
    # The sites were profiled after the passes, and after quantising.
    gains = [each.speedup for each in result.passes if each.kept]
    if result.int8 and result.int8.held_out:
        gains = [result.stock_speedup]
    profiled_ms = result.before_ms / prod(gain.ratio for gain in gains if gain)

    def in_ms(share: float | None) -> float | None:
        return None if share is None else share * profiled_ms

    sites = [
        SiteTiming(s.names[0], s.op, s.decision, in_ms(s.share), in_ms(s.after_share), s.count)
        for s in result.sites
    ]
    facts = {label.capitalize(): fact for label, fact in facts_of(result).items()}
    facts |= {f"Pass {report.name}": report.decision for report in result.passes}
    if result.warnings:
        facts["Warning"] = "; ".join(result.warnings)
    gain = f"Speed-up: {result.speedup}." if result.speedup else ""
    return optimize_page(
        model=model,
        summary=f"{gain} {shortfall_of(result)}".strip(),
        facts=facts,
        sites=sites,
        verification=result.verification,
        int8=result.int8,
    )
