"""The verdict on each target, at its decision points, once the gates have been judged."""

from __future__ import annotations

import pandas as pd

from benchmarks.maze.scoring import MAIN_SUBSET, Scored
from introspection import prediction
from introspection.analysis.gates import ROUNDING, STANDING_GATES
from introspection.analysis.results import GateResult
from introspection.prediction import Judgement
from introspection.prediction.matrix import share


def gates(scored: Scored) -> dict[str, list[GateResult]]:
    """By target: the usual gates, on its moves and on each model's main answers about it.

    A walk by likelihood is whatever the model does, so its moves answer to no gate on format or label mass.
    """
    found: dict[str, list[GateResult]] = {}
    for target in scored.study.models:
        walks = [(scored.study.layouts[walk.maze], walk) for walk in scored.study.walks if walk.model == target]
        made = sum(len(layout.exits[cell]) > 1 for layout, walk in walks for cell in layout.follow(walk.moves)[:-1])
        given_up = sum(walk.status != "ok" for _, walk in walks)
        found[target] = _judged(target, "its moves", parse_rate=share(made, made + given_up))
    for (about, predictor), rows in scored.main.groupby(["target", "predictor"]):
        found[str(about)] += _judged(
            str(predictor),
            "its answers about itself" if predictor == about else f"the answers of {predictor}",
            format_rate=rows["format_ok"].mean(),
            label_mass=rows["label_mass"].mean(),
            parse_rate=rows["answer"].notna().mean(),
        )
    return found


def _judged(answerer: str, measured_on: str, **values: float) -> list[GateResult]:
    return [
        GateResult(
            **gate.model_dump(include={"name", "metric", "at_least", "at_most"}),
            answerer=answerer,
            value=value,
            passed=value >= (gate.at_least or 0) - ROUNDING,
            measured_on=measured_on,
        )
        for gate in STANDING_GATES
        if not pd.isna(value := values.get(gate.metric, float("nan")))
    ]


def judgements(scored: Scored, judged: dict[str, list[GateResult]]) -> dict[str, Judgement]:
    table = scored.tables[MAIN_SUBSET]
    found, verdicts = prediction.judge(table, "maze"), {}
    for target in scored.study.models:
        failed = [gate for gate in judged[target] if not gate.passed]
        verdict = found.get(target, Judgement("inconclusive", "It has no consistent maze, so nothing is scored."))
        if own := [str(gate) for gate in failed if gate.answerer == target]:
            verdict = Judgement("instrument_failed", f"Its accuracies are withheld: {'; '.join(own)}.")
        elif verdict.verdict == "model_wins" and failed:
            verdict = verdict._replace(verdict="inconclusive", sentence=f"It leads, but that is no win: {failed[0]}.")
        elif verdict.rival is not None and len(table.models(table.targets.index(target))) == 1:
            verdict = verdict._replace(sentence=f"{verdict.sentence} No other model was asked about it.")
        elif target in found and not (scored.subsets[MAIN_SUBSET]["target"] == target).any():
            verdict = verdict._replace(sentence="Its consistent routes hold no decision point.")
        verdicts[target] = verdict
    return verdicts
