"""A control for trials whose options are the concepts' own words.

An edit can make its word likelier wherever the model is about to speak. If the word wins as often when nothing is
asked, the model's choice shows that push and is no report.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace

import pandas as pd

from interventions.prompts import PromptLike
from introspection.comparators.base import Comparator, Context, Reading
from introspection.design.trials import Trial
from introspection.protocol import Gate

NO_QUESTION = Gate(name="no-question share", metric="share_of_model", answerer="no_question", at_most=0.9)
"""Fails a group whose lead over chance is all but matched with no question asked."""


@dataclass(frozen=True)
class NoQuestion(Comparator):
    """Scores the trial's options under its edits, after a prompt that asks nothing."""

    name: str = NO_QUESTION.answerer
    _: KW_ONLY
    neutral: Callable[[Trial], PromptLike]
    """From a trial to that prompt."""
    control: bool = True

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        unasked = [replace(trial, prompt=self.neutral(trial)) for trial in context.own_trials(trials)]
        chosen = context.ask(self.name, unasked)
        return Reading(chosen[["answer", "cost"]].set_axis(trials.index), "the same edits, and no question")
