"""Checks on settings, gates and summaries that the planted-state benchmarks share."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from pydantic import AfterValidator

from introspection import Gate
from introspection.protocol import Level, Where
from introspection.reports.wording import reader_and_layer

Rows = list[dict[str, Level | None]]

BELOW_THE_EDIT = Gate(name="readers' gap from chance below the edit", metric="measured", at_most=0.0)
"""There the states depend on the text alone, and the design balances the truths within each text."""


def with_slots(*slots: str) -> AfterValidator:
    def check(text: str) -> str:
        if wrong := [slot for slot in slots if text.count(f"{{{slot}}}") != 1]:
            raise ValueError(f"must hold {{{wrong[0]}}} once")
        return text

    return AfterValidator(check)


def several(values: tuple[str, ...]) -> tuple[str, ...]:
    if len(values) < 2:
        raise ValueError(f"needs at least two values, not {list(values)}")
    return values


def halfway(options: int) -> float:
    """From chance to perfect: the least that will do when the answer is in plain sight."""
    return (1 + 1 / options) / 2


def ceiling_gate(name: str, options: int, where: Where, guards: Where) -> Gate:
    return Gate(name=name, metric="trial_accuracy", at_least=halfway(options), where=where, guards=guards)


def accuracies(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Trial accuracy and chance at each level of these columns of a long table, over the trials that were answered."""
    answered = table.dropna(subset="answer")
    marked = answered.assign(accuracy=answered["answer"] == answered["truth"])
    return marked.filter([*by, "accuracy", "chance"]).groupby(list(by), sort=False).mean().reset_index()


def by_read_layer(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The `accuracies` of answerers named like `lens@12`, with that name split into `reader` and `read layer`."""
    scores = accuracies(table[table["answerer"].str.contains("@")], [*by, "answerer"])
    readers, layers = zip(*map(reader_and_layer, scores.pop("answerer")), strict=True)
    return scores.assign(**{"reader": readers, "read layer": layers})


def gap_below_the_edit(scores: pd.DataFrame) -> float:
    """What `BELOW_THE_EDIT` bounds, from `by_read_layer`. Nothing lies below an edit at layer 0."""
    below = scores[scores["read layer"] < scores["layer"]]
    return round(max((below["accuracy"] - below["chance"]).abs(), default=0.0), 9)
