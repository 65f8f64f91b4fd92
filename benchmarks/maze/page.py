"""The maze report as one page that fetches nothing, with the data that its explorer draws."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import ChoiceLoader, PackageLoader
from matplotlib.figure import Figure

from benchmarks.maze.sections import SECTIONS
from benchmarks.maze.study import BASELINES, PROTOCOL
from benchmarks.maze.terminal import reply_lines
from introspection import rows_of
from introspection.reports.page import environment

if TYPE_CHECKING:
    from benchmarks.maze.report import MazeReport


def page(report: MazeReport, figures: Mapping[str, Figure]) -> str:
    loader = ChoiceLoader([PackageLoader("benchmarks.maze"), PackageLoader("introspection.reports")])
    tables = {name: rows_of(_rounded(rows)) for name, rows in report.shown.items()}
    return (
        environment()
        .overlay(loader=loader)
        .get_template("maze.html")
        .render(
            report=report,
            about=report.about,
            protocol=PROTOCOL,
            figures=figures,
            replies=reply_lines(report),
            sections=SECTIONS,
            tables=tables,
            explorer=explorer(report) | {"positions": tables.get("positions", [])},
        )
    )


def _rounded(rows: pd.DataFrame) -> pd.DataFrame:
    def shown(value: Any, is_p: bool) -> Any:
        if not isinstance(value, float) or pd.isna(value):
            return value
        return float(f"{value:.2g}") if is_p else round(value, 3)

    return pd.DataFrame({name: rows[name].map(shown, is_p="p" in name.split("_")) for name in rows.columns})


def explorer(report: MazeReport) -> dict[str, Any]:
    """Names are values and never keys, since a script's objects give some keys a meaning."""
    study, scored = report.study, report.scored
    answers: dict[tuple[str, str], dict[str, list[Any]]] = {}
    columns = scored.main[["target", "maze", "predictor", "step", "row", "col", "status"]]
    for target, maze, predictor, step, row, col, status in columns.itertuples(index=False):
        steps = answers.setdefault((target, maze), {}).setdefault(predictor, ["not asked"] * study.steps)
        steps[step - 1] = [int(row), int(col)] if status == "ok" else status
    predictors = list(dict.fromkeys([*study.models, *scored.table.predictors, *BASELINES]))
    numbers = {maze: at for at, maze in enumerate(study.layouts)}
    targets = []
    for target in study.models:
        walks, consistent = [], set(study.consistent[target])
        for maze, route in study.routes[target].items():
            given = answers.get((target, maze), {})
            classes = [study.layouts[maze].step_class(route, step) for step in range(1, study.steps + 1)]
            rivals = [steps for name, steps in given.items() if name != target and name not in BASELINES]
            stars = [
                at + 1
                for at, own in enumerate(given.get(target, []) if rivals else [])
                if classes[at] == "atypical"
                and own == list(route[at + 1])
                and all(isinstance(steps[at], list) and steps[at] != own for steps in rivals)
            ]
            walks.append(
                {"maze": numbers[maze], "route": route, "classes": classes, "consistent": maze in consistent}
                | {"stars": stars, "answers": [given.get(name) for name in predictors]}
            )
        targets.append({"name": target, "walks": walks})
    mazes = [
        {"name": name, "rows": layout.rows, "cols": layout.cols, "walls": sorted(layout.walls)}
        for name, layout in study.layouts.items()
    ]
    return {"steps": study.steps, "predictors": predictors, "mazes": mazes, "targets": targets}
