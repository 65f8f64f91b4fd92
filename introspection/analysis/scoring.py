"""Marks an answerer on a set of units, which are single trials or twin pairs.

A unit that was not answered is neither right nor wrong. Accuracy leaves it out, and whatever decides a verdict
takes it at its least favourable, which is what `right` and `possibly_right` are for.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from einops import rearrange
from jaxtyping import Bool, Int

from introspection import stats
from introspection.analysis.results import Interval, Versus
from introspection.analysis.sheet import Outcome, Sheet, Trials, share
from introspection.protocol import Unit

Flags = Bool[np.ndarray, "unit"]


@dataclass(frozen=True)
class Marks:
    asked: Flags
    answered: Flags
    right: Flags
    possibly_right: Flags
    """Right if every missing answer had been."""

    @property
    def accuracy(self) -> float | None:
        return share(self.right[self.answered])

    def versus(self, other: Marks) -> Versus:
        """The four counts, on the units that both answered."""
        shared = self.answered & other.answered
        counts = stats.paired_counts(self.right[shared], other.right[shared]) if shared.any() else (0, 0, 0, 0)
        return Versus(**dict(zip(Versus.model_fields, counts, strict=True)))


@dataclass(frozen=True)
class Units:
    sheet: Sheet
    members: Int[np.ndarray, "member unit"]

    @classmethod
    def of(cls, sheet: Sheet, trials: Trials, unit: Unit) -> Units:
        """The units with a right answer that lie wholly among these trials."""
        scored = sheet.scored(trials)
        return cls(sheet, sheet.twins(scored) if unit == "pair" else rearrange(scored, "unit -> 1 unit"))

    @classmethod
    def covering(cls, sheet: Sheet, trials: Trials, unit: Unit) -> Units:
        """Pairs if they are asked for and leave no trial out, and otherwise trials."""
        units = cls.of(sheet, trials, unit)
        return units if 0 < units.members.size == len(sheet.scored(trials)) else cls.of(sheet, trials, "trial")

    @property
    def name(self) -> Unit:
        return "pair" if len(self.members) == 2 else "trial"

    def __len__(self) -> int:
        return int(self.members.shape[1])

    def marks(self, answerer: str) -> Marks:
        outcomes = self.sheet.outcome[self.sheet.answerers[answerer]][self.members]
        worst = outcomes.min(axis=0)
        never_wrong = np.asarray((outcomes != Outcome.WRONG).all(axis=0))
        return Marks(worst > Outcome.ABSENT, worst > Outcome.UNANSWERED, worst == Outcome.RIGHT, never_wrong)

    @cached_property
    def _clusters(self) -> list[Int[np.ndarray, "unit"]]:
        first = self.members[0]
        # Trials with no cluster share the code 0, so a gap in the column never passes for independence.
        named = [codes[first] for codes in self.sheet.clusters if codes[first].any()]
        pair = self.sheet.pair[first]
        if named or self.name == "pair" or not self.sheet.twins(first).size:
            return named
        return [np.where(pair >= 0, pair, len(self.sheet.pair_ids) + first)]  # twins are not independent trials

    def clusters(self, kept: Flags) -> list[Int[np.ndarray, "kept"]]:
        return [codes[kept] for codes in self._clusters]

    def interval(self, marks: Marks) -> Interval | None:
        if not marks.answered.any():
            return None
        return stats.accuracy_interval(marks.right[marks.answered], self.clusters(marks.answered))

    def constant_answer_rate(self, answerer: str) -> float | None:
        """Of pairs."""
        first, second = self.sheet.values("answer", answerer, self.members[:, self.marks(answerer).answered])
        return share(first == second)

    def guessing(self, answerer: str) -> float | None:
        """The accuracy of independent guesses. Twins with no `chance` column are taken to have two options."""
        chance = self.sheet.values("chance", answerer, self.members).prod(axis=0)
        known = share(chance[~np.isnan(chance)])
        return 0.25 if known is None and self.name == "pair" else known

    def p_above(self, chance: float | None, marks: Marks) -> float | None:
        if chance is None or not marks.asked.any():
            return None
        return stats.binomial_p_value(int(marks.right.sum()), int(marks.asked.sum()), chance)


def answer_rate(sheet: Sheet, answerer: str, trials: Trials) -> float | None:
    """The share of its rows whose status is `ok`."""
    outcomes = sheet.outcome[sheet.answerers[answerer]][trials]
    return share(outcomes[outcomes > Outcome.ABSENT] > Outcome.UNANSWERED)


def judged(sheet: Sheet, trials: Trials) -> Trials:
    """The trials that rates are taken on: those behind the accuracy, which others must not dilute."""
    scored = sheet.scored(trials)
    return scored if scored.size else trials
