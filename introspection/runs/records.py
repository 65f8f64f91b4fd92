"""The records that a run folder holds. docs/runs.md describes the format."""

from __future__ import annotations

from typing import Any

from introspection.protocol import Answerer, Protocol, Record

FORMAT_VERSION = 1

RECORDED = (
    "stage",
    "options",
    "demonstrations",
    "logprobs",
    "top_margin",
    "noise",
    "reply",
    "finished",
    "failure",
    "input_tokens",
    "output_tokens",
)
"""Columns of a unit that the long table leaves out."""

REGRADED = "was regraded after the run"
"""Marks a note that says what was done to the run, and so outlives the findings that it came with."""


class Header(Record):
    """run.json, written before the first trial and never again."""

    format_version: int = FORMAT_VERSION
    hash: str
    """Of the next four fields, which say what run this is."""
    benchmark: str
    settings: dict[str, Any]
    subject: dict[str, str]
    protocol: Protocol
    versions: dict[str, str]
    started: str

    @property
    def about(self) -> dict[str, str]:
        """A report's title lines."""
        return {"benchmark": self.benchmark, **self.subject, "protocol hash": self.hash[:12]}


class StageRecord(Record):
    """stage.json, written before the stage's first trial."""

    name: str
    subject: dict[str, str]
    fingerprint: str
    scored: bool
    bounds: list[int]
    """The number of each unit's first trial, then one past the stage's last."""
    comparators: list[str]

    @property
    def units(self) -> list[range]:
        return [range(start, stop) for start, stop in zip(self.bounds, self.bounds[1:], strict=False)]


class UnitRecord(Record):
    """A unit is done once this is there."""

    trials: dict[str, list[Any]]
    """By column."""
    provenance: dict[str, str] | None
    """What the unit's activations must have been made by, if it has any."""


class Answers(Record):
    """One answerer's answers on one stage. The model's own are its graded replies."""

    answerer: Answerer
    rows: dict[str, list[Any]]
