"""The figures that every report has, and those that its protocol declares."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from introspection.analysis.results import Group, Score
from introspection.analysis.scoring import Units
from introspection.protocol import Plot
from introspection.reports import plots, style, wording
from introspection.reports.series import Point, Points, points
from introspection.reports.style import MODEL_COLOUR, MOST_PANELS, MUTED, READER_COLOUR, plain, wrapped

if TYPE_CHECKING:
    from introspection.analysis.report import Report

STANDING = ("ladder", "carriers", "depth")
MOST_RUNGS = 20
MOST_ROWS = 60
READERS_PER_CARRIER = 3
WITHHELD = "Groups that failed a gate are withheld."


def figures(report: Report) -> dict[str, Figure]:
    """By file name."""
    declared = report.protocol.plots
    with matplotlib.rc_context(style.STYLE):
        made = {"ladder": _ladders(report.groups) if len(report.groups) <= MOST_PANELS else _overview(report.groups)}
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


def _ladders(groups: Sequence[Group]) -> Figure:
    ladders = [wording.ladder(group)[:MOST_RUNGS] for group in groups]
    height = max(3, *map(len, ladders))
    figure, panels = style.panels("The model beside its comparators, with 95% intervals", len(groups), 0.2 * height + 1)
    for axes, group, rungs in zip(panels, groups, ladders, strict=True):
        alone = "" if group.best_comparator or group.withheld else " (no comparator)"
        axes.set_title(f"{wrapped(group.title, 34)}\n{wording.VERDICTS[group.verdict]}{alone}")
        if group.headline is None:
            style.say(axes, group.sentence)
            continue
        for row, rung in enumerate(rungs):
            _mark(axes, row, rung.score)
        if (guessing := group.nulls.get("guessing")) is not None:
            axes.axvline(guessing, color=MUTED, linestyle=":", linewidth=1)
        labels = [f"{plain(rung.name, 26)}{f' ({rung.remark})' * bool(rung.remark)}" for rung in rungs]
        _rows(axes, labels, height)
        axes.set_xlabel(f"{group.unit} accuracy, n = {group.n:,}{' (dotted: guessing)' * (guessing is not None)}")
    return figure


def _overview(groups: Sequence[Group]) -> Figure:
    shown = groups[:MOST_ROWS]
    part = f" (first {len(shown)} of {len(groups):,} groups)" * (len(shown) < len(groups))
    title = f"The model beside its best comparator, with 95% intervals{part}"
    figure, (axes,) = style.panels(title, 1, 0.22 * len(shown) + 0.5)
    figure.set_figwidth(style.WIDTH)
    for row, group in enumerate(shown):
        if group.model and group.headline:
            _mark(axes, row - 0.16, group.model, "model")
        if group.headline and group.best_comparator:
            _mark(axes, row + 0.16, group.answerers[group.best_comparator], "best comparator")
        else:
            failed = ", ".join(gate.name for gate in group.gates if not gate.passed)
            words = f"withheld: {failed}" if failed else "no comparator" if group.headline else "nothing to score"
            axes.text(0.01, row + 0.25 * bool(group.headline), plain(words, 60), va="center", color=MUTED, fontsize=7)
    _rows(axes, [plain(", ".join(map(wording.cell, group.by.values())), 44) for group in shown], len(shown))
    units = " or ".join(sorted({group.unit for group in shown}))
    axes.set(xlabel=f"{units} accuracy", ylabel=plain(", ".join(shown[0].by), 60))
    style.legend(figure, [axes])
    return figure


def _mark(axes: Axes, row: float, score: Score, label: str | None = None) -> None:
    if score.accuracy is not None and score.interval is not None:
        colour = MODEL_COLOUR if score.role == "model" else READER_COLOUR if score.competes else MUTED
        axes.plot(score.interval, [row, row], color=colour, alpha=0.45, linewidth=2.2, solid_capstyle="butt")
        axes.plot(score.accuracy, row, "o" if score.role == "model" else "s", color=colour, label=label)


def _rows(axes: Axes, labels: Sequence[str], height: int) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlim=(-0.03, 1.03), ylim=(height - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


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
    shown = [group for group in report.groups if group.headline]
    for group in shown[:MOST_PANELS]:
        for name, score in group.answerers.items():
            reader, layer = wording.reader_and_layer(name)
            if score.accuracy is not None and (layer is not None or score.role == "model"):
                found.append(Point(_panel(group), reader, layer, score.accuracy, score.interval, score.role))
    if len({point.x for point in found} - {None}) < 3:
        return None
    plot = Plot(name="depth", title="Readers by the layer that they read", x="read_layer")
    return Points(plot, found, "accuracy", _remark(report, len(shown)))


def _panel(group: Group) -> str:
    return f"{group.title} ({group.unit}s{'' if group.best_comparator else ', no comparator'})"


def _remark(report: Report, shown: int) -> str:
    remarks = [f"First {MOST_PANELS} of {shown:,} groups."] * (shown > MOST_PANELS)
    return " ".join(remarks + [WITHHELD] * any(group.withheld for group in report.groups))
