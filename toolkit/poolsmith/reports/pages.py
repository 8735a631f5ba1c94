"""Fills the templates."""

import jinja2

from poolsmith.reports.chart import error_chart
from poolsmith.reports.int8 import recipe_rows, trade_chart
from poolsmith.reports.rewrites import details_of, title_of
from poolsmith.runtime.wording import milliseconds, percent, shape_text
from poolsmith.verifier import VerifyResult
from poolsmith.verifier.explain.text import (
    decibels,
    drift_rows,
    layer_text,
    mismatch_rows,
    number,
    pass_text,
)


def verify_page(result: VerifyResult) -> str:
    return render("verify.html", result=result)


def render(template: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poolsmith.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, decibels=decibels, layer=layer_text, passes=pass_text)
    environment.filters.update(milliseconds=milliseconds, percent=percent, shape=shape_text)
    environment.globals.update(error_chart=error_chart, mismatch_rows=mismatch_rows)
    environment.globals.update(drift_rows=drift_rows, details_of=details_of, title_of=title_of)
    environment.globals.update(trade_chart=trade_chart, recipe_rows=recipe_rows)
    return environment.get_template(template).render(context)
