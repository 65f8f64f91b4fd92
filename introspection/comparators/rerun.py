"""Controls that put a changed copy of each trial to the model, and score its answer against the trial's own truth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pandas as pd

from interventions import Direction, Edit
from introspection.comparators.base import Comparator, Context, Reading
from introspection.design.trials import Trial
from introspection.errors import InputError


def _answers(name: str, change: Callable[[Trial], Trial], trials: pd.DataFrame, context: Context) -> pd.DataFrame:
    """They carry no cost, so that a few more tokens never excuse one from competing."""
    answered = context.ask(name, list(map(change, context.own_trials(trials))), graded=True)
    return answered.filter(["answer", "status"]).assign(source=answered.index).set_axis(trials.index)


@dataclass(frozen=True)
class Rerun(Comparator):
    """The model again, on `change(trial)`. Free text goes to the stage's grader."""

    change: Callable[[Trial], Trial]
    handed: str
    """What the changed trial holds, in a phrase."""

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        return Reading(_answers(self.name, self.change, trials, context), self.handed)


@dataclass(frozen=True)
class RandomEdits(Comparator):
    """The model again, with each edit's direction swapped for a random one of the same norm."""

    name: str = "random"
    _: KW_ONLY
    control: bool = True

    @staticmethod
    def fits(edit: Edit) -> bool:
        return isinstance(getattr(edit, "direction", None), Direction)

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        def swapped(edit: Any) -> Edit:
            if not self.fits(edit):
                raise InputError(f"{edit!r} has no direction to swap for a random one.")
            return replace(edit, direction=edit.direction.random(context.seed))  # type: ignore[no-any-return]

        def change(trial: Trial) -> Trial:
            return replace(trial, edits=[swapped(edit) for edit in trial.request.edits])

        return Reading(_answers(self.name, change, trials, context), "the prompt, under random edits of equal norm")
