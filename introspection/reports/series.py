"""Works out the points of a declared plot, once for the figure and for the terminal's table of it.

An accuracy is taken only on trials that no gate withholds, and never drawn for the model alone: when the series are
not the answerers, each gets a second line for its best competitor.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from introspection.analysis.results import Interval
from introspection.analysis.scoring import Units
from introspection.analysis.sheet import Trials, matches
from introspection.protocol import Level, Plot
from introspection.reports.wording import LADDER_RUNGS, cell, reader_and_layer, withheld

if TYPE_CHECKING:
    from introspection.analysis.report import Report

ACCURACIES = ("accuracy", "trial_accuracy")
OF_ANSWERER = ("answerer", "reader", "read_layer")
"""What a plot can use beside the table's columns: `class_mean@12` is the reader `class_mean` at read layer 12."""
BEST = "best comparator"
GRID_COLUMNS = 7

Value = tuple[str, float, Interval | None]
"""An answerer, its y and its interval."""


class Point(NamedTuple):
    panel: Level | None
    series: Level | None
    x: Level | None
    """None for an answerer with no read layer, which is level across the plot."""
    y: float
    interval: Interval | None = None
    role: str = ""
    """`model`, `comparator`, `control` or `BEST`; empty in a plot of findings."""


@dataclass(frozen=True)
class Points:
    plot: Plot
    points: list[Point]
    y_label: str
    remark: str = ""

    def grid(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, with the shorter of x and series across."""
        xs = list(dict.fromkeys(point.x for point in self.points))
        names = list(dict.fromkeys(map(label, self.points)))
        turned = len(xs) < len(names)
        across = [cell(x) for x in xs] if turned else names
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        for point in self.points:
            row, column = (label(point), cell(point.x)) if turned else (cell(point.x), label(point))
            key: tuple[str, ...] = (cell(point.panel), row) if self.plot.panel else (row,)
            if len(across) > GRID_COLUMNS:
                key, column = (*key, column), self.y_label
            rows.setdefault(key, {})[column] = f"{point.y:.3f}" if self.plot.y in ACCURACIES else cell(point.y)
        stubs = [*filter(None, [self.plot.panel]), *([self.plot.x, ""] if not turned else ["", self.plot.x])]
        stubs, across = (stubs, [self.y_label]) if len(across) > GRID_COLUMNS else (stubs[:-1], across)
        headers = [*stubs, *(f"{self.plot.x} {name}" if turned and name != self.y_label else name for name in across)]
        return headers, [[*key, *(row.get(name, cell(None)) for name in across)] for key, row in rows.items()]


def label(point: Point) -> str:
    if point.series is None:
        return point.role
    return f"{cell(point.series)}, {BEST}" if point.role == BEST else cell(point.series)


def points(report: Report, plot: Plot) -> Points | None:
    """None if the run holds nothing to draw, as when it stopped before the stage that the plot is about."""
    found = _of_findings(report, plot) if plot.table else _of_answers(report, plot)
    return found if found and found.points else None


def shown_trials(report: Report) -> Trials:
    shown = [trials for group, trials in zip(report.groups, report.members, strict=True) if not group.withheld]
    return np.sort(np.concatenate([np.empty(0, dtype=np.intp), *shown]))


def _of_findings(report: Report, plot: Plot) -> Points | None:
    records = report.findings.tables.get(plot.table or "", [])
    frame = pd.DataFrame(records, dtype=object)
    if not {plot.x, plot.y, *plot.where} <= set(frame.columns):
        return None
    found = [
        Point(record.get(plot.panel or ""), record.get(plot.series or ""), record[plot.x], float(y))
        for record, kept in zip(records, matches(frame, plot.where), strict=True)
        if kept
        and record.get(plot.x) is not None
        and isinstance(y := record.get(plot.y), int | float)
        and np.isfinite(y)
    ]
    return Points(plot, found, plot.y)


def _of_answers(report: Report, plot: Plot) -> Points | None:
    sheet, accuracy = report.judge.sheet, plot.y in ACCURACIES
    axes = [name for name in (plot.panel, plot.series, plot.x) if name]
    by = [name for name in dict.fromkeys(axes) if name in sheet.table and name != "answerer"]
    if set(axes) - {*by, *OF_ANSWERER} or not (accuracy or plot.y in sheet.table):
        return None
    trials = sheet.scored(shown_trials(report)) if accuracy else sheet.trials
    trials = trials[sheet.matching(plot.where)[trials]]
    parts = [(levels, part) for levels, part in sheet.split(by, trials) if levels.get(plot.x, "") is not None]
    # One unit for the whole plot, or its points could not be compared.
    paired = plot.y == "accuracy" and all(
        Units.covering(sheet, part, report.judge.unit).name == "pair" for _, part in parts
    )
    names_answerers = bool(set(axes) - set(by))

    found, folded = [], False
    for levels, part in parts:
        values = list(_values(report, plot, Units.of(sheet, part, "pair" if paired else "trial"), part))
        if not names_answerers:
            rivals = [value for value in values if accuracy and report.judge.competes(value[0], part)]
            values = [value for value in values if value[0] == sheet.model]
            values += [max(rivals, key=lambda value: value[1])] if rivals else []
        elif accuracy and "read_layer" not in axes and ("reader" in axes or len(sheet.answerers) > LADDER_RUNGS):
            best: dict[str, Value] = {}
            for value in values:
                reader = reader_and_layer(value[0])[0]
                best[reader] = max(best.get(reader, value), value, key=lambda value: value[1])
            folded, values = folded or len(best) < len(values), list(best.values())
        for name, y, interval in values:
            reader, layer = reader_and_layer(name)
            answerer = reader if folded or plot.x == "read_layer" else name
            known = {"answerer": answerer, "reader": reader, "read_layer": layer, **levels}
            role = report.judge.cast[name].role if names_answerers or name == sheet.model else BEST
            found.append(
                Point(known.get(plot.panel or ""), known.get(plot.series or ""), known[plot.x], y, interval, role)
            )
    remarks = ["Each reader is shown at its best layer."] * folded
    if accuracy and not any(point.role in ("comparator", BEST) for point in found):
        remarks.append("There is no comparator.")
    if accuracy:
        remarks.append(withheld(report.groups))
    y_label = f"{'pair' if paired else 'trial'} accuracy" if accuracy else plot.y
    return Points(plot, found, y_label, " ".join(remarks).strip())


def _values(report: Report, plot: Plot, units: Units, trials: Trials) -> Iterator[Value]:
    sheet = report.judge.sheet
    for name in sorted(sheet.present(trials), key=lambda name: name != sheet.model):
        if plot.y not in ACCURACIES:
            if (mean := sheet.mean(plot.y, name, trials)) is not None:
                yield name, mean, None
        elif (accuracy := (marks := units.marks(name)).accuracy) is not None:
            yield name, accuracy, units.interval(marks)
