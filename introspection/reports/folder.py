"""Writes a report's files. Each is replaced whole, so a failure never leaves half of one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from introspection.errors import InputError
from introspection.reports import style
from introspection.reports.figures import STANDING, file_names
from introspection.reports.frame import spreadsheet_text
from introspection.reports.page import page
from introspection.writing import replace_file

if TYPE_CHECKING:
    from introspection.analysis.report import Report

FORMATS = ("png", "pdf")


def save(report: Report, folder: Path) -> Path:
    figures = report.figures()
    files = {
        "report.json": report.to_json().encode(),
        "summary.csv": spreadsheet_text(report.to_frame()).encode("utf-8-sig", "replace"),
        "report.html": page(report, figures).encode("utf-8", "replace"),
    }
    for name, figure in figures.items():
        files |= {f"figures/{name}.{format}": style.encoded(figure, format) for format in FORMATS}
    try:
        for name, content in files.items():
            replace_file(folder / name, content)
        # A figure from an earlier report could show what this one withholds.
        for name in {*STANDING, *file_names(report.protocol.plots)} - set(figures):
            for format in FORMATS:
                (folder / "figures" / f"{name}.{format}").unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write the report to {folder}: {error.strerror}.") from error
    return folder / "report.html"
