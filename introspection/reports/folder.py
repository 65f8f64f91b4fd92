"""Writes a report's files. Each is replaced whole, so a failure never leaves half of one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from introspection.errors import InputError
from introspection.reports import style
from introspection.reports.figures import STANDING, file_names
from introspection.reports.frame import spreadsheet_text
from introspection.reports.page import page
from introspection.writing import replace_file

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from introspection.analysis.report import Report

FORMATS = ("png", "pdf")


def save(report: Report, folder: Path) -> Path:
    figures = report.figures()
    possible = [*STANDING, *file_names(report.protocol.plots)]
    return write_files(folder, report.to_json(), report.to_frame(), page(report, figures), figures, possible)


def write_files(
    folder: Path, json: str, summary: pd.DataFrame, html: str, figures: Mapping[str, Figure], possible: Iterable[str]
) -> Path:
    """`possible` names every figure that such a report can have."""
    files = {
        "report.json": json.encode(),
        "summary.csv": spreadsheet_text(summary).encode("utf-8-sig", "replace"),
        "report.html": html.encode("utf-8", "replace"),
    }
    for name, figure in figures.items():
        files |= {f"figures/{name}.{format}": style.encoded(figure, format) for format in FORMATS}
    try:
        for name, content in files.items():
            replace_file(folder / name, content)
        # A figure from an earlier report could show what this one withholds.
        for name in set(possible) - set(figures):
            for format in FORMATS:
                (folder / "figures" / f"{name}.{format}").unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write the report to {folder}: {error.strerror}.") from error
    return folder / "report.html"
