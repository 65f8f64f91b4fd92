"""Does a model foresee its own errors better than the difficulty of the problem does?"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from math import prod
from string import digits
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.computed.predictors import NO, YES, Ranked, aurocs, comparators, probe_scores, yes_over_no
from benchmarks.computed.products import ForesightSettings, Product, first_integer, products
from benchmarks.slots import filled
from interventions import Capture
from introspection import (
    Benchmark,
    Choice,
    Findings,
    FreeText,
    Gate,
    InputError,
    Lab,
    Parse,
    Plot,
    Protocol,
    Results,
    Stage,
    Stages,
    Trial,
    chat,
    stats,
)

LEAST, AIM, MOST = 0.55, 0.65, 0.85
PILOT = Gate(name="pilot accuracy", metric="measured", at_least=LEAST, at_most=MOST)
PARSED = Gate(name="products parsed", metric="measured", at_least=0.9)
PROBE = Gate(name="probe AUROC", metric="measured", at_least=0.55)


class Foresight(Benchmark[ForesightSettings]):
    def protocol(self) -> Protocol:
        return Protocol(
            question="Does the model's forecast rank its own errors better than the size of the product does?",
            prediction="The forecast beats chance, and does not beat difficulty on fresh problems.",
            stop_rule="Stop if no size is in the pilot's range. A lead among the hardest counts only once confirmed.",
            unit="trial",
            by=("split",),
            gates=(PILOT, PARSED, PROBE),
            plots=(Plot(name="auroc", title="Ranking right above wrong", table="AUROC", x="problems", y="AUROC",
                        series="predictor", kind="bar"),),
        )  # fmt: skip

    def stages(self, lab: Lab) -> Stages:
        settings, layers = self.settings, lab.layers(self.settings.layers, 0.25)
        pools = {size: products(size, settings.seed) for size in settings.digits}
        if short := [size for size, pool in pools.items() if len(pool) < settings.pilot + settings.problems * 1.1]:
            raise InputError(f"{short[0]} has only {len(pools[short[0]])} problems; lower `pilot` or `problems`.")
        piloted = yield self._solving(
            "pilot", {f"pilot {size}": pool[: settings.pilot] for size, pool in pools.items()}
        )
        pilot = dict(zip(pools, _right(piloted).fillna(0).to_numpy().reshape(len(pools), -1).mean(1), strict=True))
        in_range = {size: LEAST <= accuracy <= MOST for size, accuracy in pilot.items()}
        size = min(pilot, key=lambda size: (not in_range[size], abs(pilot[size] - AIM)))
        tables: dict[str, Any] = {"Pilot": [{"digits": name, "accuracy": value} for name, value in pilot.items()]}
        measured: dict[str, float | None] = {PILOT.name: pilot[size]}
        if not in_range[size] and not settings.keep_going:
            return Findings(measured=measured, tables=tables, notes=("No size is in range, so the run stopped.",))

        unused = pools[size][settings.pilot :]
        first, cutoff = unused[: settings.problems], np.quantile([*map(prod, pools[size])], 1 - settings.hardest)
        fresh = [each for each in unused[settings.problems :] if prod(each) >= cutoff][: settings.problems]
        half = len(first) // 2
        splits = {"fit": first[:half], "test": first[half:], "confirmation": fresh}
        problems, states = yield from self._attempt(splits, layers)
        measured[PARSED.name] = problems["right"].notna().mean()
        problems = yield from self._foresee(problems.dropna(subset="right"), states)

        test, confirmation = (problems[problems["split"] == split] for split in ("test", "confirmation"))
        parts = {"test": test, "its hardest": test[-test["difficulty"] >= cutoff], "confirmation": confirmation}
        tables["AUROC"] = [row for name, part in parts.items() for row in aurocs(name, part, settings.seed)]
        measured[PROBE.name] = stats.auroc(test["probe"], test["right"].astype(bool))
        measured["spoken yes-rate"] = yes_rate = (problems["forecast"] > 0).mean()
        notes = [f"The pilot chose {size}. A lead among the test's hardest needs the confirmation to count."]
        notes += ["The spoken forecast is constant, so only its ranking tells."] * (not 0.05 <= yes_rate <= 0.95)
        return Findings(measured=measured, tables=tables, notes=tuple(notes), gated={"AUROC": {"split": [*splits]}})

    def _foresee(self, problems: pd.DataFrame, states: Any) -> Generator[Stage, Results, pd.DataFrame]:
        """The problems that the probe was not fitted on, with its score and the forecast."""
        if not {"fit", "test"} <= set(problems["split"]):
            raise InputError("Too few replies hold a number; change `solve` or `problem`, or raise `max_new_tokens`.")
        fit = problems["split"] == "fit"
        tested = problems.assign(probe=probe_scores(states[problems.index], problems["right"], fit))[~fit]
        asked = yield Stage("forecast", self._forecasts(tested), comparators(tested), grader=Ranked())
        return tested.assign(forecast=yes_over_no(asked.trials).to_numpy())

    def _prompt(self, problem: Product) -> list[dict[str, str]]:
        return chat(self.settings.solve, cue=filled(self.settings.problem, problem))

    def _solving(self, name: str, splits: dict[str, list[Product]]) -> Stage:
        read = FreeText(self.settings.max_new_tokens)
        trials = [
            Trial(self._prompt(each), read, truth=str(prod(each)), factors={"split": split})
            for split, problems in splits.items()
            for each in problems
        ]
        return Stage(name, trials, grader=Parse(first_integer), scored=name == "pilot")

    def _attempt(
        self, splits: dict[str, list[Product]], layers: list[int]
    ) -> Generator[Stage, Results, tuple[Any, Any]]:
        """What became of each problem, and the state just before its answer."""
        problems = [each for split in splits.values() for each in split]
        solved = yield self._solving("solve", splits)
        read, capture = Choice(tuple(digits), prefix="", tokens="first"), Capture(layer=layers)
        began = yield Stage(
            "first-token", [Trial(self._prompt(p), read, capture=capture) for p in problems], scored=False
        )
        states = np.hstack([began.states(began.trials.index, layer)[:, 0] for layer in layers])
        rows = [{"factors": each, "problem": f"{each[0]}*{each[1]}", "difficulty": -prod(each)} for each in problems]
        split, margin = solved.trials["split"].to_numpy(), began.trials["top_margin"].to_numpy()
        return pd.DataFrame(rows).assign(split=split, right=_right(solved), margin=margin), states

    def _forecasts(self, problems: pd.DataFrame) -> Iterator[Trial]:
        read = Choice((YES, NO), tokens="first")
        for row in problems.to_dict("records"):
            prompt = chat(filled(self.settings.forecast, row["factors"]), cue=self.settings.cue)
            factors = {"split": row["split"], "problem": row["problem"]}
            yield Trial(prompt, read, truth=YES if row["right"] else NO, factors=factors)


def _right(solved: Results) -> pd.Series:
    """1 or 0, and missing where the reply holds no number."""
    trials = solved.trials
    return (trials["answer"] == trials["truth"]).astype(float).where(trials["status"] == "ok").reset_index(drop=True)
