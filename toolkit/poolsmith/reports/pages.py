"""Fills the templates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2

from poolsmith.optimizer.results import Int8Report
from poolsmith.reports.chart import error_chart
from poolsmith.reports.int8 import recipe_rows, trade_chart
from poolsmith.verifier import VerifyResult
from poolsmith.verifier.explain.text import (
    decibels,
    drift_rows,
    layer_text,
    mismatch_rows,
    number,
    pass_text,
)


@dataclass(frozen=True)
class SiteTiming:
    """One pooling or reduce site, or `count` alike ones, in `optimize`'s page."""

    name: str
    op: str
    decision: str
    """The rewrite that was kept, or why there is none."""
    before_ms: float | None
    after_ms: float | None
    count: int = 1


def verify_page(result: VerifyResult) -> str:
    return _render("verify.html", result=result)


def optimize_page(
    *,
    model: str,
    summary: str,
    facts: Mapping[str, str],
    sites: Sequence[SiteTiming],
    verification: VerifyResult | None,
    int8: Int8Report | None = None,
) -> str:
    times = [time for site in sites for time in (site.before_ms, site.after_ms) if time]
    return _render(
        "optimize.html",
        model=model,
        summary=summary,
        facts=facts,
        sites=sorted(sites, key=lambda site: -(site.before_ms or 0)),
        longest=max(times, default=1),
        result=verification,
        int8=int8,
    )


def _render(template: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poolsmith.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, decibels=decibels, layer=layer_text, passes=pass_text)
    environment.globals.update(error_chart=error_chart, mismatch_rows=mismatch_rows)
    environment.globals.update(drift_rows=drift_rows)
    environment.globals.update(trade_chart=trade_chart, recipe_rows=recipe_rows)
    return environment.get_template(template).render(context)
