"""The figures that every report has, and those that its protocol declares."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from introspection.analysis.results import Group, Score
from introspection.analysis.scoring import Units
from introspection.protocol import Plot
from introspection.reports import plots, style, wording
from introspection.reports.series import Point, Points, points
from introspection.reports.style import MODEL_COLOUR, MOST_PANELS, MUTED, READER_COLOUR, plain

if TYPE_CHECKING:
    from introspection.analysis.report import Report

STANDING = ("ladder", "carriers", "depth")
MOST_RUNGS = 20
MOST_ROWS = 52
MOST_GROUPS = 24
READERS_PER_CARRIER = 3


def figures(report: Report) -> dict[str, Figure]:
    """By file name."""
    declared = report.protocol.plots
    with matplotlib.rc_context(style.STYLE):
        made = {"ladder": _ladder(report.groups)}
        found = {"carriers": _carriers(report)}
        if not any(plot.x == "read_layer" for plot in declared):
            found["depth"] = _depth(report)
        for plot, name in zip(declared, file_names(declared), strict=True):
            found[name] = points(report, plot)
        return made | {name: plots.draw(drawn) for name, drawn in found.items() if drawn and drawn.points}


def file_names(declared: Sequence[Plot]) -> list[str]:
    names = list(STANDING)
    for plot in declared:
        name = re.sub(r"[^\w-]+", "_", plot.name)[:80] or "figure"
        while name.lower() in map(str.lower, names):
            name += "_"
        names.append(name)
    return names[len(STANDING) :]


def _ladder(groups: Sequence[Group]) -> Figure:
    """One axis for all groups. If their full ladders would not fit a page, each shows its best comparator alone."""
    ladders = [wording.ladder(group)[:MOST_RUNGS] if group.headline else [] for group in groups]
    remarks = []
    if len(groups) > 1 and sum(len(rungs) + 1.5 for rungs in ladders) > MOST_ROWS:
        ladders = [[rung for rung in rungs[:2] if rung.score.competes or rung is rungs[0]] for rungs in ladders]
        remarks.append("Each group shows its best comparator.")
    if len(groups) > MOST_GROUPS:
        remarks.append(f"First {MOST_GROUPS} of {len(groups):,} groups.")
    if any("guessing" in group.nulls for group in groups):
        remarks.append("The dotted line is guessing.")
    figure, (axes,) = style.panels("The model beside its comparators, with 95% intervals", 1, 1, " ".join(remarks))

    row, labels = 0.0, {}
    for group, rungs in zip(groups[:MOST_GROUPS], ladders, strict=False):
        alone = ", no comparator" if rungs and not group.best_comparator else ""
        heading = f"{plain(group.title, 58)} ({group.n:,} {group.unit}s): {wording.VERDICTS[group.verdict]}{alone}"
        _across(axes, row, heading, fontweight="bold", fontsize=7.5)
        if not rungs:
            failed = ", ".join(dict.fromkeys(gate.name for gate in group.gates if not gate.passed))
            _across(axes, row + 1, plain(f"withheld; failed: {failed}" if failed else group.sentence, 84), color=MUTED)
        elif (guessing := group.nulls.get("guessing")) is not None:
            axes.vlines(guessing, row + 0.6, row + len(rungs) + 0.4, color=MUTED, linestyle=":", linewidth=1)
        for place, rung in enumerate(rungs, 1):
            labels[row + place] = f"{plain(rung.name, 28)}{f' ({rung.remark})' * bool(rung.remark)}"
            _mark(axes, row + place, rung.score)
        row += max(len(rungs), 1) + 1.5
    figure.set_size_inches(style.WIDTH, 0.17 * row + 1)
    axes.set_yticks(list(labels), list(labels.values()))
    axes.set(xlim=(-0.02, 1.02), ylim=(row - 0.7, -0.7), xlabel="accuracy")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure


def _across(axes: Axes, row: float, text: str, **font: Any) -> None:
    """A line that starts at the figure's edge, left of the answerers' names."""
    edge = blended_transform_factory(axes.figure.transSubfigure, axes.transData)
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1.5}
    axes.text(0.01, row, text, transform=edge, va="center", bbox=backing, in_layout=False, **font)


def _mark(axes: Axes, row: float, score: Score) -> None:
    if score.accuracy is not None and score.interval is not None:
        colour = MODEL_COLOUR if score.role == "model" else READER_COLOUR if score.competes else MUTED
        axes.plot(score.interval, [row, row], color=colour, alpha=0.45, linewidth=2.2, solid_capstyle="butt")
        axes.plot(score.accuracy, row, "o" if score.role == "model" else "s", color=colour)
        axes.text(1.04, row, f"{score.accuracy:.3f}", va="center", color=colour)


def _carriers(report: Report) -> Points | None:
    sheet = report.judge.sheet
    if "carrier" not in sheet.table:
        return None
    found = []
    shown = [pair for pair in zip(report.groups, report.members, strict=True) if pair[0].headline]
    for group, trials in shown[:MOST_PANELS]:
        rivals = [rung.name for rung in wording.ladder(group) if rung.score.competes][:READERS_PER_CARRIER]
        for levels, part in sheet.split(["carrier"], trials, most=plots.MOST_LEVELS + 1):
            units = Units.of(sheet, part, group.unit)
            for name in (report.judge.model, *rivals):
                if (accuracy := units.marks(name).accuracy) is not None and levels["carrier"] is not None:
                    role = group.answerers[name].role
                    found.append(Point(_panel(group), name, str(levels["carrier"]), accuracy, None, role))
    plot = Plot(name="carriers", title="The spread over carriers", x="carrier", kind="scatter")
    return Points(plot, found, "accuracy", _remark(report, len(shown)))


def _depth(report: Report) -> Points | None:
    """Readers that ran at several layers, which the ladder shows only at their best."""
    found = []
    layered = (group for group in report.groups if any(_layer(name) is not None for name in group.answerers))
    shown = [group for group in layered if group.headline]
    for group in shown[:MOST_PANELS]:
        for name, score in group.answerers.items():
            reader, layer = wording.reader_and_layer(name)
            if score.accuracy is not None and (layer is not None or score.role == "model"):
                found.append(Point(_panel(group), reader, layer, score.accuracy, score.interval, score.role))
    if len({point.x for point in found} - {None}) < 3:
        return None
    plot = Plot(name="depth", title="Readers by the layer that they read", x="read_layer")
    return Points(plot, found, "accuracy", _remark(report, len(shown)))


def _layer(name: str) -> int | None:
    return wording.reader_and_layer(name)[1]


def _panel(group: Group) -> str:
    return f"{group.title} ({group.unit}s{'' if group.best_comparator else ', no comparator'})"


def _remark(report: Report, shown: int) -> str:
    remarks = [f"First {MOST_PANELS} of {shown:,} groups."] * (shown > MOST_PANELS)
    return " ".join([*remarks, wording.withheld(report.groups)]).strip()
