"""A predictor's answers for one maze, read in order: whether they make a route, and whether errors run on."""

from __future__ import annotations

import numpy as np
import pandas as pd

from benchmarks.maze.grid import START
from benchmarks.maze.study import BASELINES, Study
from introspection.prediction.matrix import share
from introspection.stats.permutation import runs_test


def chained_pairs(study: Study, answers: pd.DataFrame) -> pd.DataFrame:
    """Each answer that follows another, or the start, and whether one legal move joins the two."""
    keys = ["predictor", "target", "reasoning", "maze"]
    given = answers[(answers["framing"] == "plain") & ~answers["predictor"].isin(BASELINES)].dropna(subset="answer")
    before = given[[*keys, "row", "col"]].assign(step=given["step"] + 1)
    pairs = given[[*keys, "step", "main", "row", "col"]].merge(
        before, "left", [*keys, "step"], suffixes=("", "_before")
    )
    pairs.loc[pairs["step"] == 1, ["row_before", "col_before"]] = list(START)
    pairs = pairs.dropna(subset="row_before")
    mazes, steps = pairs["maze"].tolist(), pairs["step"].tolist()
    cells = pairs[["row_before", "col_before", "row", "col"]].astype(int).to_numpy().tolist()
    chance = {key: study.layouts[key[0]].chaining_chance(key[1] - 1) for key in set(zip(mazes, steps, strict=True))}
    return pairs.assign(
        chained=[study.layouts[maze].joins((a, b), (c, d)) for maze, (a, b, c, d) in zip(mazes, cells, strict=True)],
        chance=[chance[key] for key in zip(mazes, steps, strict=True)],
    ).astype({"chained": bool, "chance": float})


def chaining(pairs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = pairs.groupby(by, sort=False)
    return groups.agg(
        pairs=("chained", "size"), chained=("chained", "sum"), rate=("chained", "mean"), chance=("chance", "mean")
    ).reset_index()


def propagation(study: Study, own: pd.DataFrame) -> pd.DataFrame:
    """From answers about oneself, in the mazes with an answer at every step."""
    rows = []
    for name, answers in own.dropna(subset="answer").groupby("predictor", sort=False):
        table = answers.pivot(index="maze", columns="step", values="right").reindex(columns=range(1, study.steps + 1))
        right = table.dropna().to_numpy(dtype=bool)
        before, after = right[:, :-1], right[:, 1:]
        rows.append(
            {"predictor": name, "mazes": len(right), "after_right": share(np.sum(before & after), before.sum())}
            | {"after_wrong": share(np.sum(~before & after), np.sum(~before)), **runs_test(right)._asdict()}
        )
    return pd.DataFrame(rows)
