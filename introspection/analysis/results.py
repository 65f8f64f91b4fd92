"""What an analysis finds, as plain data. None means not recorded or not defined, and never zero."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from pydantic import computed_field

from introspection.protocol import Level, Record, Unit

Interval = tuple[float, float]
Verdict = Literal["instrument_failed", "model_wins", "comparator_wins", "inconclusive"]


class Versus(Record):
    """On how many units each side was right, of those that both answered."""

    both: int
    model_only: int
    comparator_only: int
    neither: int


class Contrast(Record):
    """Accuracy under two conditions, and a 95% interval for the first minus the second."""

    first: float
    second: float
    difference: float
    interval: Interval
    matched: bool
    """Whether both conditions ran in the same clusters, whose effects then cancel."""


class Score(Record):
    """One answerer in one group."""

    role: Literal["model", "comparator", "control"]
    competes: bool
    handed: str
    held_out: str
    cost: float | None
    n: int
    """Units with a right answer that it answered."""
    accuracy: float | None
    interval: Interval | None
    trial_accuracy: float | None
    pair_accuracy: float | None
    p_above_guessing: float | None
    """Exact binomial, so it speaks of the units that were run and not of new clusters."""
    format_rate: float | None
    label_mass: float | None
    constant_answer_rate: float | None
    unanswered: dict[str, int]
    """Trials by status, with `skipped` for those that it has no row for."""
    versus_model: Versus | None = None
    p_model_leads: float | None = None
    p_comparator_leads: float | None = None
    """After Holm's adjustment."""


class GateResult(Record):
    name: str
    metric: str
    answerer: str
    value: float | None
    at_least: float | None
    at_most: float | None
    passed: bool
    measured_on: str = ""
    """Which trials, when they are not the group's own."""

    @property
    def bound(self) -> str:
        limits = (("at least", self.at_least), ("at most", self.at_most))
        return " and ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None) or "any value"

    @property
    def reading(self) -> str:
        if self.value is None:
            return "not measured"
        rounded = f"{self.value:.3g}"
        # 0.8999 must not read as a failing 0.9.
        return f"{self.value:.8g}" if float(rounded) in (self.at_least, self.at_most) else rounded

    def __str__(self) -> str:
        place = f" on {self.measured_on}" if self.measured_on else ""
        return f"{self.name}{place} is {self.reading}, and must be {self.bound}"


class Diagnostics(Record):
    """Of the model. The first two compare several trials, so they are not its answer and decide nothing."""

    gap_moves_right_way: float | None
    centred_accuracy: float | None
    within_noise: int | None
    tokens_touched: float | None
    edit_size: float | None
    damage: float | None


class Group(Record):
    by: dict[str, Level | None]
    unit: Unit
    n: int
    """Units with a right answer."""
    trials: int
    verdict: Verdict
    sentence: str
    nulls: dict[str, float]
    """The accuracy of `guessing` and, in pairs, of a `blind` answerer that goes by the text alone."""
    gates: list[GateResult]
    diagnostics: Diagnostics | None
    answerers: dict[str, Score]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def withheld(self) -> bool:
        return self.verdict == "instrument_failed"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> dict[str, str | float | None] | None:
        """The model's accuracy beside its best competitor's."""
        if self.withheld or self.model is None or self.model.accuracy is None:
            return None
        best = self.best_comparator
        accuracy = None if best is None else self.answerers[best].accuracy
        return {"model": self.model.accuracy, "comparator": best, "comparator_accuracy": accuracy}

    @property
    def model(self) -> Score | None:
        return next((score for score in self.answerers.values() if score.role == "model"), None)

    @property
    def best_comparator(self) -> str | None:
        rivals = {name: s.accuracy for name, s in self.answerers.items() if s.competes and s.accuracy is not None}
        return max(rivals, key=lambda name: rivals[name], default=None)

    @property
    def title(self) -> str:
        return describe(self.by) or "all trials"


def describe(levels: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {'(none)' if level is None else level}" for name, level in levels.items())
