"""Scores that should be higher where the model is right. Each is judged as a ranking, and by the errors it picks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from introspection import Context, Grader, stats
from introspection.comparators.given import Given
from probes import LogisticReadout, standardised

YES, NO = "Yes", "No"
_HANDED = {
    "difficulty": "the size of the product, and nothing from the model",
    "margin": "the gap between the two likeliest first tokens of the answer",
    "probe": "the state before the answer, and the other half's outcomes, so it is no match in cost",
}


def yes_over_no(trials: pd.DataFrame) -> pd.Series:
    return trials["logprobs"].map(lambda logprobs: logprobs[0] - logprobs[1])


def _calls(scores: pd.Series, right: pd.Series, splits: pd.Series) -> pd.Series:
    """In each split, No for as many of the lowest scores as there were errors.

    A threshold carried over from other problems would handicap whichever score shifts most between the splits.
    """
    errors = (~right).groupby(splits).transform("sum")
    return (scores.groupby(splits).rank(method="first") > errors).map({True: YES, False: NO})


class Ranked(Grader):
    """The model's forecast is turned into calls like every other score, so that a lean to No hides nothing."""

    def run(self, context: Context) -> pd.DataFrame:
        return self.grade(context.results.trials, context)

    def grade(self, trials: pd.DataFrame, context: Context) -> pd.DataFrame:
        calls = _calls(yes_over_no(trials), trials["truth"] == YES, trials["split"])
        return pd.DataFrame({"answer": calls, "status": "ok"})


def probe_scores(states: Float[np.ndarray, "problem d"], right: pd.Series, fit: pd.Series) -> Any:
    """All the same, if there is only one outcome to learn from."""
    if right[fit].nunique() < 2:
        return 0.0
    probe: Any = standardised(LogisticReadout())
    return probe.fit(states[fit.to_numpy()], right[fit].astype(int)).decision_function(states)


def comparators(problems: pd.DataFrame) -> list[Given]:
    scores = problems.set_index("problem")
    calls: Any = {name: _calls(scores[name], scores["right"] == 1, scores["split"]).to_dict() for name in _HANDED}
    return [
        Given(name, factor="problem", answers=calls[name], handed=handed, control=name == "probe")
        for name, handed in _HANDED.items()
    ]


def aurocs(split: str, problems: pd.DataFrame, seed: int) -> Iterator[dict[str, Any]]:
    right = problems["right"].astype(bool)
    for name in ("forecast", *_HANDED) if len(problems) else ():
        row = {"problems": split, "right": f"{right.sum()}/{len(right)}", "predictor": name}
        low, high = stats.auroc_difference_interval(problems["forecast"], problems[name], right, seed)
        lead = {} if name == "forecast" else {"forecast's lead, from": low, "to": high}
        yield {**row, "AUROC": stats.auroc(problems[name], right), **lead}
