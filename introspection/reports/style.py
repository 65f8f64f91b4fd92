"""One look for every figure: a grid of small panels, colours that survive colour blindness, and text kept as text."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from introspection.reports.wording import shorten

MODEL_COLOUR = "#c8500a"
READER_COLOUR = "#0b6aa8"
MUTED = "#868b93"
PALETTE = (READER_COLOUR, "#009e73", "#b8609a", "#56b4e9", "#c99700", "#4b3f99", "#30343a", "#7f9c2a")
MARKERS = "s^DvP<X>h"
MOST_PANELS = 12
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": "black",
    "ytick.labelcolor": "black",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "savefig.dpi": 200,
    "svg.hashsalt": "introspection",
}
WIDTH = 7.0
"""Inches: the full width of a paper's page."""


def plain(text: object, width: int = 40) -> str:
    """A dollar sign would start a formula."""
    return shorten(text, width).replace("$", r"\$")


def wrapped(text: object, width: int) -> str:
    return "\n".join(plain(line, 2 * width) for line in textwrap.wrap(shorten(text, 6 * width), width))


def panels(title: str, count: int, height: float, remark: str = "") -> tuple[Figure, list[Axes]]:
    """At most `MOST_PANELS`, and the title says so when there were more."""
    shown = min(count, MOST_PANELS)
    columns = min(shown, 2)
    rows = math.ceil(shown / columns)
    figure = Figure(figsize=(WIDTH if shown > 1 else 5.4, rows * height + 0.7), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharey=True).flat)
    for spare in axes[shown:]:
        spare.remove()
    title = title if shown == count else f"{title} (first {shown} of {count:,})"
    heading = figure.suptitle(wrapped(title, 80 if shown > 1 else 62), x=0.01, ha="left", size=9.5, weight="bold")
    if remark:
        # Empty lines of the title keep room for the remark.
        lines = wrapped(remark, 120 if shown > 1 else 96)
        heading.set_text(heading.get_text() + "\n " * (lines.count("\n") + 1))
        figure.add_artist(Annotation(lines, (0, 0), xycoords=heading, va="bottom", size=7, color="#555a61"))
    figure.set_label(title)
    return figure, axes[:shown]


def legend(figure: Figure, axes: Sequence[Axes], title: str | None = None) -> None:
    handles = {name: handle for one in axes for handle, name in zip(*one.get_legend_handles_labels(), strict=True)}
    if handles:
        longest = max(map(len, handles))
        columns = max(1, min(len(handles), int(figure.get_figwidth() * 14) // (longest + 8)))
        figure.set_figheight(figure.get_figheight() + 0.18 * (math.ceil(len(handles) / columns) + bool(title)))
        figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns, title=title)


def looks(names: Iterable[object]) -> dict[object, tuple[str, str]]:
    """A colour and a marker for each series."""
    return dict(zip(dict.fromkeys(names), zip(cycle(PALETTE), cycle(MARKERS)), strict=False))


def encoded(figure: Figure, format: str) -> bytes:
    """With no date inside, so that the same report gives the same bytes."""
    buffer = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with matplotlib.rc_context(STYLE):
        figure.savefig(buffer, format=format, metadata=undated)
    return buffer.getvalue()
