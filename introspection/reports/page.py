"""The report as one page that fetches nothing. Another kind of report extends `base.html` and calls `render`."""

from __future__ import annotations

import base64
import html
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from introspection.analysis.verdicts import p_text
from introspection.reports import browser, style, wording

if TYPE_CHECKING:
    from introspection.analysis.report import Report

MOST_CARDS = 48
MOST_ROWS = 500


def page(report: Report, figures: Mapping[str, Figure]) -> str:
    return render(
        "report.html",
        report=report,
        about=report.about,
        figures=figures,
        trials=browser.sample(report),
        trial_count=len(report.judge.sheet.trials),
        most_cards=MOST_CARDS,
    )


def render(template: str, **context: object) -> str:
    return environment().get_template(template).render(context)


def framed(document: str) -> str:
    """For a notebook, whose own styles and the page's must not meet."""
    size = "width:100%;height:720px;border:0"
    return f'<iframe title="Report" sandbox="allow-scripts" style="{size}" srcdoc="{html.escape(document)}"></iframe>'


@cache
def environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("introspection.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, most_rows=MOST_ROWS)
    environment.filters.update(
        rate=wording.rate, cell=wording.cell, count="{:,}".format, p_text=p_text, data_url=_data_url
    )
    return environment


def _data_url(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(style.encoded(figure, 'svg')).decode()}"
