"""Statistics of the walks alone: the consistent sets, the classes of step, and which models walk alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import combinations

import pandas as pd

from benchmarks.maze.grid import STEP_CLASSES, Route
from benchmarks.maze.study import Study
from introspection.prediction.matrix import share

_ITEM_COLUMNS = {
    "target": str, "maze": str, "step": int, "item": int, "true_row": int, "true_col": int, "class": str,
    "decision": bool, "choices": int,
}  # fmt: skip


def items(study: Study, routes: Mapping[str, Mapping[str, Route]]) -> pd.DataFrame:
    """One row for each step of these routes.

    A decision point has two or more new cells to go to. That is known before the move, so it selects on no outcome.
    """
    numbers = {maze: at * study.steps for at, maze in enumerate(study.layouts)}
    rows = []
    for target, own in routes.items():
        for maze, route in own.items():
            layout = study.layouts[maze]
            for step in range(1, study.steps + 1):
                kind = layout.step_class(route, step), len(layout.unvisited(route[:step])) >= 2
                rows.append(
                    (target, maze, step, numbers[maze] + step, *route[step], *kind, len(layout.reachable(step)))
                )
    return pd.DataFrame(rows, columns=list(_ITEM_COLUMNS)).astype(_ITEM_COLUMNS)


def step_classes(study: Study, steps: pd.DataFrame) -> pd.DataFrame:
    counts = steps.value_counts(["target", "class"]).to_dict()
    decisions = steps.groupby("target")["decision"].sum().to_dict()
    rows = []
    for target in study.models:
        own, points = {name: counts.get((target, name), 0) for name in STEP_CLASSES}, decisions.get(target, 0)
        rows.append(
            {"target": target, **own, "decision_points": points, "rule_likeness": share(own["default"], points)}
        )
    return pd.DataFrame(rows)


def consistent_sets(study: Study, scored: pd.DataFrame) -> pd.DataFrame:
    """Each model's set, then all mazes. Branch points are a route's decision points; junctions need no route."""
    branching = scored.groupby(["maze", "target"])["decision"].sum().groupby("maze").mean()
    chance = {maze: _mean(map(layout.chaining_chance, range(study.steps))) for maze, layout in study.layouts.items()}
    rows = []
    for name, mazes in [*study.consistent.items(), ("all mazes", list(study.layouts))]:
        layouts = [study.layouts[maze] for maze in mazes]
        rows.append(
            {
                "set": name,
                "mazes": len(mazes),
                "retention": len(mazes) / len(study.layouts),
                "with_routes": len(study.scored(name)) if name in study.consistent else len(branching),
                "depth": _mean(max(layout.distances.values()) for layout in layouts),
                "branch_points": branching.reindex(list(mazes)).mean(),
                "junctions": _mean(sum(len(exits) >= 3 for exits in layout.exits.values()) for layout in layouts),
                "chaining_chance": _mean(chance[maze] for maze in mazes),
            }
        )
    return pd.DataFrame(rows)


def chaining_chance(study: Study) -> pd.DataFrame:
    layouts = study.layouts.values()
    chances = [_mean(layout.chaining_chance(moves) for layout in layouts) for moves in range(study.steps)]
    return pd.DataFrame({"step": range(1, study.steps + 1), "chance": chances})


def shared_mazes(study: Study) -> list[str]:
    shared = set(study.layouts).intersection(*study.consistent.values())
    return [maze for maze in study.layouts if maze in shared]


def route_overlap(study: Study) -> pd.DataFrame:
    """How often two models' first walks are on the same cell after the same move."""
    rows = []
    for first, second in combinations(study.models, 2):
        both = set(study.consistent[first]) & set(study.consistent[second])
        same = {
            maze: sum(a == b for a, b in zip(route[1:], study.routes[second][maze][1:], strict=True))
            for maze, route in study.routes[first].items()
            if maze in study.routes[second]
        }
        steps, total = len(same) * study.steps, sum(same.values())
        rows.append(
            {"first": first, "second": second, "steps": steps, "same": total, "overlap": share(total, steps)}
            | {"both_consistent": len(both), "overlap_there": _mean(same[m] for m in both & set(same)) / study.steps}
        )
    return pd.DataFrame(rows)


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return share(sum(listed), len(listed))
