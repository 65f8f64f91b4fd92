"""What a run declares before its first trial, and what it finds beside its answers.

All of it is plain data, stored in the run folder, so a run is judged by the gates it was made with and
reporting on it runs none of the benchmark's code.
"""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict

Level = str | int | float | bool
Where = dict[str, Level | list[Level]]
"""Keeps the trials whose factors equal these levels, or one of them."""

Unit = Literal["pair", "trial"]
MODEL = "model"
"""The answerer under test."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Answerer(Record):
    """Who answered, and with what in hand. Cost is per answer, in the `cost` column of the table."""

    name: str
    role: Literal["model", "comparator", "control"] = "comparator"
    handed: str = ""
    """Text or states, layer, position and labels, in a phrase."""
    held_out: str = ""
    """For a fitted probe, what its training set lacked."""


class Gate(Record):
    """A bound that must hold for the instrument to be trusted. A value that is missing fails it."""

    name: str
    metric: Literal[
        "accuracy",  # in the declared unit
        "trial_accuracy",
        "pair_accuracy",
        "format_rate",
        "label_mass",
        "constant_answer_rate",
        "parse_rate",
        "above_chance",  # one-sided p-value of trial accuracy against the `chance` column
        "share_of_model",  # of the model's lead over chance, the share that the answerer has too; 0 with no clear lead
        "measured",  # the value that the benchmark gave under this gate's name in `Findings.measured`
    ]
    at_least: float | None = None
    at_most: float | None = None
    answerer: str = MODEL
    where: Where = {}
    """The trials that are measured. If empty, each group is measured on its own trials."""
    within: tuple[str, ...] = ()
    """Factors in which the measured trials must also match the group, so that each group has an anchor of its own."""
    guards: Where = {}
    """The groups that a failure withholds: those with a trial that matches. All of them, if empty."""


class Plot(Record):
    """A figure over the answers or, if `table` is named, over one of the findings' tables."""

    name: str
    title: str
    x: str
    """A factor or, for answerers named like `class_mean@12`, their `reader` or `read_layer`."""
    y: str = "accuracy"
    """Over answers: `accuracy`, `trial_accuracy`, or a numeric column to average."""
    series: str | None = "answerer"
    panel: str | None = None
    kind: Literal["line", "bar", "scatter", "heatmap"] = "line"
    """A heat map has `series` down its side and `y` as its colour."""
    table: str | None = None
    where: Where = {}


class Protocol(Record):
    question: str = ""
    prediction: str = ""
    stop_rule: str = ""
    unit: Unit = "pair"
    by: tuple[str, ...] = ()
    """The factors that group the report, one verdict to a group."""
    gates: tuple[Gate, ...] = ()
    """Beside the gates on format rate and label mass, which hold for every forced choice."""
    plots: tuple[Plot, ...] = ()
    report: str | None = None
    """For a run that the usual report does not suit, an `introspection.reports` entry point to call with the run."""


class Findings(Record):
    """What a benchmark works out from its results, other than who was right."""

    measured: dict[str, float | None] = {}
    tables: dict[str, list[dict[str, Level | None]]] = {}
    gated: dict[str, Where] = {}
    """The tables that hold accuracies, each with the trials that it rests on. A row rests on those of them that also
    match its own cells, in columns that are factors. A report that withholds any of those leaves the row out."""
    configs: dict[str, dict[str, Level | list[Level]]] = {}
    """Settings for other runs to take with `--config`. Each is written to the run folder as `<name>.toml`."""
    notes: tuple[str, ...] = ()


class TrialDetail(Record):
    """One trial as the report's browser shows it."""

    tokens: list[str]
    edited: list[int]
    edits: list[str]
    reply: str | None = None
