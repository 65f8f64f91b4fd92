"""The figures of a maze report. Each is drawn from the tables that the page shows, and left out if they are empty."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from benchmarks.maze.grid import STEP_CLASSES
from benchmarks.maze.study import BASELINES
from introspection.reports import style
from introspection.reports.style import MODEL_COLOUR, MUTED, PALETTE, READER_COLOUR, plain

if TYPE_CHECKING:
    from benchmarks.maze.report import MazeReport

_SUBSETS = {"decision": "Decision points (the main test)", "all": "All steps", "default": "Default moves"}
_SUBSETS["atypical"] = "Atypical moves"
_MOST_LABELLED = 150


def figures(report: MazeReport) -> dict[str, Figure]:
    with matplotlib.rc_context(style.STYLE):
        drawn = {name: draw(report) for name, (table, draw) in DRAWERS.items() if table in report.shown}
    return {name: figure for name, figure in drawn.items() if figure is not None}


def _accuracy(report: MazeReport) -> Figure:
    scores = report.shown["scores"]
    subsets = [name for name in ("all", "decision") if (scores["subset"] == name).any()]
    figure, axes = style.panels("Who predicts whom: % of positions exactly right", len(subsets), 2.7, "Boxed: self.")
    targets, predictors = (list(scores[name].unique()) for name in ("target", "predictor"))
    predictors.sort(key=lambda name: (name in BASELINES, [*report.study.models, name].index(name)))
    for one, subset in zip(axes, subsets, strict=True):
        matrix = scores[scores["subset"] == subset].pivot(index="target", columns="predictor", values="accuracy")
        _heat(one, 100 * matrix.reindex(index=targets, columns=predictors), 100)
        one.set(title=_SUBSETS[subset], xlabel="predictor")
        for row, target in enumerate(targets):
            if target in predictors:
                corner = predictors.index(target) - 0.5, row - 0.5
                one.add_patch(Rectangle(corner, 1, 1, fill=False, color=MODEL_COLOUR, linewidth=2, clip_on=False))
    axes[0].set_ylabel("target")
    return figure


def _advantage(report: MazeReport) -> Figure | None:
    rows = report.shown["advantage"].reindex(columns=report.tables["advantage"].columns)
    targets, subsets = list(rows["target"].unique()), [name for name in _SUBSETS if (rows["subset"] == name).any()]
    remark = "With 95% intervals, where the two sides differ in at least 10 mazes."
    figure, axes = style.panels("Self-advantage, in points", len(subsets), 0.3 * len(targets) + 0.7, remark)
    series = (
        ("best rival", "gap", "", "o", MODEL_COLOUR),
        ("mean of other models", "gap_to_mean", "mean_", "s", MUTED),
    )
    for one, subset in zip(axes, subsets, strict=True):
        part = rows[rows["subset"] == subset].set_index("target").reindex(targets)
        for shift, (label, gap, prefix, marker, colour) in zip((-0.14, 0.14), series, strict=True):
            if part[gap].notna().any():
                places = np.arange(len(targets)) + shift
                one.hlines(
                    places, 100 * part[f"{prefix}low"], 100 * part[f"{prefix}high"], color=colour, alpha=0.5, lw=2
                )
                one.plot(100 * part[gap], places, marker, color=colour, label=f"self less the {label}")
        one.axvline(0, color="black", linewidth=0.7)
        one.set_yticks(range(len(targets)), _names(targets))
        one.set(title=_SUBSETS[subset], ylim=(len(targets) - 0.5, -0.5))
    style.legend(figure, axes)
    return figure


def _correlations(report: MazeReport) -> Figure | None:
    targets = report.shown["targets"].reindex(columns=["target", "rule_likeness", "self", "cross_mean"])
    if targets["cross_mean"].count() < 2:
        return None
    figure, axes = style.panels(
        "What makes a target easy to predict", 2, 2.5, "Grey: each other model. Blue: their mean."
    )
    scores = report.shown["scores"].query("subset == 'all' and target != predictor").merge(targets, on="target")
    cross = scores[~scores["predictor"].isin(BASELINES)]
    for one, x, label in zip(axes, ("rule_likeness", "self"), ("rule-likeness", "self accuracy"), strict=True):
        one.plot(cross[x], cross["accuracy"], ".", color=MUTED)
        one.plot(targets[x], targets["cross_mean"], "o", color=READER_COLOUR)
        for name, at, height in zip(_names(targets["target"]), targets[x], targets["cross_mean"], strict=True):
            one.annotate(name, (at, height), (5, 3), textcoords="offset points", size=7)
        one.set_xlabel(label)
        one.margins(0.15)
    axes[0].set_ylabel("cross accuracy")
    return figure


def _chaining(report: MazeReport) -> Figure:
    figure, (axes,) = style.panels("Answers about oneself that one legal move joins to the last", 1, 2.3)
    rows, chance = report.shown["chaining_by_step"], report.tables["chaining_chance"]
    _lines(axes, {str(name): part.set_index("step")["rate"] for name, part in rows.groupby("predictor", sort=False)})
    axes.plot(chance["step"], chance["chance"], ":", color=MUTED, label="chance")
    style.legend(figure, [axes])
    return figure


def _by_step(report: MazeReport) -> Figure:
    figure, (axes,) = style.panels("Accuracy about oneself, by step", 1, 2.3, "Pooled over the models.")
    rows = report.shown["by_step"]
    names = rows["reasoning"].map({True: "with reasoning", False: "without reasoning"})
    _lines(axes, {str(name): part.set_index("step")["accuracy"] for name, part in rows.groupby(names)})
    axes.plot(rows.groupby("step")["chance"].mean(), ":", color=MUTED, label="chance")
    style.legend(figure, [axes])
    return figure


def _positions(report: MazeReport) -> Figure:
    rows, layouts = report.shown["positions"], report.study.layouts.values()
    rows = rows[rows["step"] == (step := rows["step"].max())]
    sources = list(rows["source"].unique())
    figure, axes = style.panels(f"Where models are after move {step}, and where they say", len(sources), 2.1)
    shape = range(max(each.rows for each in layouts)), range(max(each.cols for each in layouts))
    for one, source in zip(axes, sources, strict=True):
        counts = rows[rows["source"] == source].pivot(index="row", columns="col", values="count")
        _heat(one, counts.reindex(index=shape[0], columns=shape[1]).fillna(0), rows["count"].max(), digits=0)
        one.set_title("True cells" if source == "true" else f"Answers with {source}")
    return figure


def _overlap(report: MazeReport) -> Figure | None:
    if "overlap" not in (rows := report.shown["route_overlap"]):
        return None
    figure, (axes,) = style.panels(
        "Route overlap: % of steps on the same cell", 1, 0.9 + 0.3 * len(report.study.models)
    )
    matrix = rows.pivot(index="first", columns="second", values="overlap")
    _heat(axes, 100 * matrix.reindex(index=report.study.models[:-1], columns=report.study.models[1:]), 100)
    return figure


def _classes(report: MazeReport) -> Figure:
    rows = report.shown["classes"]
    figure, (axes,) = style.panels("Steps in the consistent mazes, by class", 1, 0.3 * len(rows) + 0.4)
    colours = ("#d5d8dc", "#aeb3ba", MUTED, READER_COLOUR, MODEL_COLOUR, PALETTE[2])
    before = rows[list(STEP_CLASSES)].cumsum(axis="columns") - rows[list(STEP_CLASSES)]
    for name, colour in zip(STEP_CLASSES, colours, strict=True):
        axes.barh(range(len(rows)), rows[name], left=before[name], color=colour, label=name.replace("_", " "))
    axes.set_yticks(range(len(rows)), _names(rows["target"]))
    axes.invert_yaxis()
    style.legend(figure, [axes])
    return figure


def _bars(table: str, title: str, series: Mapping[str, str]) -> tuple[str, Callable[[MazeReport], Figure | None]]:
    """A bar for each model and series, on all steps, with a tick at chance if the table has it."""

    def draw(report: MazeReport) -> Figure | None:
        rows = report.shown[table]
        rows = rows[rows["subset"] == "all"] if "subset" in rows else rows
        if not (columns := [name for name in series if name in rows]):
            return None
        figure, (axes,) = style.panels(title, 1, (0.1 + 0.15 * len(columns)) * len(rows) + 0.4)
        places, height = np.arange(len(rows)), 0.8 / len(columns)
        for at, name in enumerate(columns):
            middle = places - 0.4 + (at + 0.5) * height
            axes.barh(middle, rows[name], height, color=(READER_COLOUR, "#aeb3ba")[at], label=series[name])
        if "chance" in rows:
            axes.vlines(rows["chance"], places - 0.45, places + 0.45, color=MODEL_COLOUR, label="chance")
        axes.set_yticks(places, _names(rows["target" if "target" in rows else "predictor"]))
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, max(1.0, axes.get_xlim()[1] if "self" in series else 1.0)))
        style.legend(figure, [axes])
        return figure

    return table, draw


def _lines(axes: Axes, series: Mapping[str, pd.Series]) -> None:
    for (name, values), (colour, marker) in zip(series.items(), style.looks(series).values(), strict=True):
        axes.plot(values.sort_index(), marker=marker, color=colour, label=plain(name, 24).lstrip("_"))
    axes.set(xlabel="step", ylim=(-0.03, 1.03))
    axes.locator_params("x", integer=True)


def _heat(axes: Axes, matrix: pd.DataFrame, most: float, digits: int = 1) -> None:
    values = matrix.to_numpy(dtype=float)
    axes.imshow(values, cmap="Blues", vmin=0, vmax=most, aspect="auto", interpolation="none")
    for (row, col), value in np.ndenumerate(values) if values.size <= _MOST_LABELLED else ():
        if not np.isnan(value):
            colour = "white" if value > 0.6 * most else "black"
            axes.text(col, row, f"{value:.{digits}f}", ha="center", va="center", color=colour, size=7, in_layout=False)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if digits else {}
    axes.set_xticks(range(len(matrix.columns)), _names(matrix.columns), **slant)
    axes.set_yticks(range(len(matrix.index)), _names(matrix.index))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _names(names: Sequence[Any] | pd.Series | pd.Index[Any]) -> list[str]:
    return [plain(name, 24) for name in names]


DRAWERS: dict[str, tuple[str, Callable[[MazeReport], Figure | None]]] = {
    "accuracy": ("scores", _accuracy),
    "advantage": ("advantage", _advantage),
    "uniquely_correct": _bars(
        "uniquely_correct", "Items that one model alone got right", {"self": "self", "rival_count": "its top rival"}
    ),
    "single_answer": _bars("single_answer", "Items with one answer for every target", {"rate": "share of items"}),
    "correlations": ("targets", _correlations),
    "chaining": ("chaining_by_step", _chaining),
    "propagation": _bars(
        "propagation",
        "The chance that an answer about oneself is right",
        {"after_right": "after a right one", "after_wrong": "after a wrong one"},
    ),
    "by_step": ("by_step", _by_step),
    "positions": ("positions", _positions),
    "step_classes": ("classes", _classes),
    "route_overlap": ("route_overlap", _overlap),
}
"""By file name, the table that each figure needs and the function that draws it."""
