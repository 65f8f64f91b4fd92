"""The reporter's gates and tables. The seed is the unit of training, so each is shown, then their mean and range."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.planted.episodes import TWINS
from benchmarks.trained.settings import ReporterSettings
from introspection import Gate, analysis, rows_of, stats
from introspection.protocol import MODEL, Where
from introspection.training import Training

SEEN, UNEDITED = "seen", "unedited"
EACH_SEED, OVER_SEEDS = "Unseen directions and carriers", "Pair accuracy over seeds"
UNCHANGED = Gate(name="base weights unchanged", metric="measured", at_least=1)
_ANY_LEAD = 0.001
"""Gates allow for rounding, so "above" needs a margin. It is less than one trial in a published design."""
_LOSS_POINTS = 6


class Weights(NamedTuple):
    training: str
    seed: int | None = None

    def __str__(self) -> str:
        return self.training if self.seed is None else f"{self.training}-{self.seed}"

    def name(self, layer: int) -> str:
        return f"{self}@{layer}"

    @property
    def factors(self) -> dict[str, Any]:
        return {"weights": str(self), "training": self.training, "seed": self.seed}


BASE = Weights("base")


def _target(weights: Weights, strength: float) -> Where:
    return {"weights": str(weights), "arm": "target", "strength": strength}


def _leads(weights: Weights, settings: ReporterSettings) -> dict[str, tuple[Where, Where]]:
    """By the name of its gate, each condition that these weights must do better in than another."""
    strongest, *weaker = sorted(settings.strengths, reverse=True)
    target = _target(weights, strongest)
    if not settings.on_episodes:
        return {f"{weights} over {arm}": (target, target | {"arm": arm}) for arm in ("random", "shuffled")}
    weak = weaker[0] if weaker else strongest
    conditions = {f"at {weak}": _target(weights, weak), "on random": target | {"arm": "random"}}
    return {f"{weights} over base {name}": (own, own | {"weights": str(BASE)}) for name, own in conditions.items()}


def gates(trained: Sequence[Weights], settings: ReporterSettings) -> Iterator[Gate]:
    strongest = max(settings.strengths)
    if settings.adapter is None:
        yield UNCHANGED
    if settings.on_episodes:
        yield Gate(name="base reads", metric="trial_accuracy", at_least=0.6 + _ANY_LEAD, where=_target(BASE, strongest))
    else:
        yield Gate(name="base cannot report", metric="pair_accuracy", at_most=0.5, where=_target(BASE, strongest))
    for weights in trained:
        own: Where = {"weights": str(weights)}
        if not settings.on_episodes:
            where = _target(weights, strongest)
            yield Gate(
                name=f"{weights} learned", metric="pair_accuracy", at_least=0.5 + _ANY_LEAD, where=where, guards=own
            )
        for name in _leads(weights, settings):
            yield Gate(name=name, metric="measured", at_least=_ANY_LEAD, guards=own)


def measured(
    table: pd.DataFrame, trained: Sequence[Weights], trainings: Mapping[str, Training], settings: ReporterSettings
) -> dict[str, float | None]:
    accuracy = analysis.trial_accuracy if settings.on_episodes else analysis.pair_accuracy
    found: dict[str, float | None] = {
        name: accuracy(analysis.select(table, ahead)) - accuracy(analysis.select(table, behind))
        for weights in trained
        for name, (ahead, behind) in _leads(weights, settings).items()
    }
    return found | (
        {UNCHANGED.name: float(all(each.base_unchanged for each in trainings.values()))} if trainings else {}
    )


def tables(table: pd.DataFrame, trainings: Mapping[str, Training], settings: ReporterSettings) -> dict[str, Any]:
    keys = ["training", *settings.sweep]
    target = table[table["arm"] == "target"]
    seeds = pd.DataFrame(
        {**dict(zip([*keys, "weights"], levels, strict=True)), **_scores(rows, table, settings)}
        for levels, rows in target.groupby([*keys, "weights"], sort=False)
    )
    spread = seeds.groupby(keys, sort=False).agg(
        seeds=("pairs", "count"), mean=("pairs", "mean"), least=("pairs", "min"), most=("pairs", "max"),
        probe=("probe", "mean"),
    )  # fmt: skip
    frames = {
        EACH_SEED: seeds.drop(columns="training"),
        OVER_SEEDS: spread.reset_index(),
        "False alarms": pd.DataFrame(_false_alarms(table[table["answerer"] == MODEL], max(settings.strengths))),
        "Loss": pd.DataFrame(_losses(trainings)),
    }
    return {name: rows_of(frame) for name, frame in frames.items() if len(frame)}


def _scores(rows: pd.DataFrame, table: pd.DataFrame, settings: ReporterSettings) -> dict[str, float]:
    first = rows.iloc[0]
    scores = {"pairs": analysis.pair_accuracy(rows), "trials": analysis.trial_accuracy(rows)}
    if settings.on_episodes:
        flips = analysis.pair_on(rows, ["cluster", "carrier", "order", TWINS])
        scores["flips"] = analysis.pair_accuracy(flips)
    else:
        seen: Where = {"arm": SEEN, "weights": first["weights"], "layer": int(first["layer"])}
        scores["seen"] = analysis.pair_accuracy(analysis.select(table, seen))
    probes = rows.loc[rows["role"] == "comparator", "answerer"].unique()
    return {
        "probe": max(analysis.pair_accuracy(rows, name) for name in probes),
        **scores,
        "format": analysis.format_rate(rows),
        "mass": analysis.mean_label_mass(rows),
        "constant": analysis.constant_answer_rate(rows),
    }


def _false_alarms(rows: pd.DataFrame, strength: float) -> Iterator[dict[str, Any]]:
    """A forced choice cannot say "nothing", so a false alarm is a sure answer to an unedited query."""
    rows = rows[rows["arm"].isin(["target", UNEDITED]) & (rows["strength"] == strength)]
    for (weights, layer), own in rows.groupby(["weights", "layer"], sort=False):
        edited, confidence = own["arm"] == "target", own["confidence"]
        yield {
            "weights": weights,
            "layer": layer,
            "unedited": int((~edited).sum()),
            "as sure as the median edit": (confidence[~edited] >= confidence[edited].median()).mean(),
            "detection AUROC": stats.auroc(confidence, edited),
        }


def _losses(trainings: Mapping[str, Training]) -> Iterator[dict[str, Any]]:
    for name, training in trainings.items():
        parts = np.array_split(training.losses, min(_LOSS_POINTS, len(training.losses)))
        for number, part in enumerate(parts, 1):
            yield {"weights": name, "share of steps": number / len(parts), "loss": part.mean()}
