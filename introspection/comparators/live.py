"""Comparators that need the model. They run beside it, and their answers are stored like its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from interventions import lens
from interventions.digest import digest
from interventions.prompts import PromptLike, tokenize
from introspection.comparators.base import Comparator, Context, Reading, StateReader, describe_position
from introspection.design.trials import Choice, FreeText, Trial
from introspection.errors import InputError
from introspection.runs.results import Results
from introspection.runs.users_code import is_users


def _first_tokens(tokenizer: Any, options: Sequence[str]) -> list[int]:
    return [ids[0] for ids in tokenize(tokenizer, "the").continuations([f" {option}" for option in options])]


def _is_choice(trials: pd.DataFrame) -> Any:
    return trials["options"].notna().to_numpy() if "options" in trials else np.zeros(len(trials), bool)


@dataclass(frozen=True)
class PromptOnly(Comparator):
    """The same model on the same text with no edits: what the text alone gives away."""

    name: str = "prompt_only"

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        distinct: dict[str, tuple[int, Trial]] = {}
        twin_of: list[int] = []
        sees_factors = is_users(type(context.live[1].grader))
        for number, trial in enumerate(context.own_trials(trials)):
            own: object = None
            if isinstance(trial.read, FreeText):
                # A grader may look at the truth, and the user's at any factor. Samples are as many as the model's.
                own = (trial.truth, sees_factors and trial.levels, trial.read.temperature and number)
            key = digest((trial.prompt, trial.read, own))
            if key not in distinct:
                distinct[key] = len(distinct), replace(trial, edits=())
            twin_of.append(distinct[key][0])
        answered = context.ask(self.name, [trial for _, trial in distinct.values()], graded=True)
        rows = answered.filter(["answer", "status"]).iloc[twin_of].set_axis(trials.index)
        return Reading(rows.assign(cost=trials.get("cost"), source=answered.index[twin_of]), "the text, with no edits")


@dataclass(frozen=True)
class Lens(StateReader):
    """The logit lens: the option whose first token is likeliest, were the state to leave the last block."""

    name: str = "lens"
    _: KW_ONLY
    position: int = -1
    """Among the captured ones."""
    options: Sequence[str] | None = None
    """By default, those of the trial's forced choice."""

    @staticmethod
    def tells_apart(tokenizer: Any, options: Sequence[str]) -> bool:
        """Whether the options begin with different tokens, as the lens needs."""
        return len(set(_first_tokens(tokenizer, options))) == len(options)

    def suits(self, trials: pd.DataFrame, results: Results) -> Any:
        return (_is_choice(trials) | bool(self.options)) & np.array(super().suits(trials, results), dtype=bool)

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        lab, _ = context.live
        parts = []
        offered = [tuple(self.options or options) for options in trials.get("options", [()] * len(trials))]
        for options, alike in trials.groupby(pd.Series(offered, index=trials.index), sort=False):
            tokens = _first_tokens(lab.tokenizer, options)
            if not self.tells_apart(lab.tokenizer, options):
                raise InputError(f"The lens reads one token, but some of {options} begin with the same one.")
            states = torch.from_numpy(self.states_at(alike, context.results, self.position))
            best = lens(lab.model, states, tokens).argmax(-1).numpy()
            cost = 2.0 * lab.width * (len(tokens) + 2)
            parts.append(pd.DataFrame({"answer": np.array(options)[best], "cost": cost}, index=alike.index))
        place = self.place(trials, context.results)
        return Reading(pd.concat(parts), f"the state of {describe_position(self.position)} at {place}, and no labels")


@dataclass(frozen=True)
class OwnWords(Comparator):
    """The model describes its state under the trial's edits. Unedited, it then chooses from that report alone."""

    elicit: Callable[[Trial], PromptLike]
    """From a trial to the prompt that asks for the report."""
    judge: Callable[[str, Sequence[str]], PromptLike]
    """From a report and the options to the prompt that forces the choice."""
    max_new_tokens: int = 40

    def suits(self, trials: pd.DataFrame, results: Results) -> Any:
        return _is_choice(trials)

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        own = context.own_trials(trials)
        asking = [replace(trial, prompt=self.elicit(trial), read=FreeText(self.max_new_tokens)) for trial in own]
        reports = context.ask(f"{self.name}.reports", asking)
        judging = [
            replace(trial, prompt=self.judge(reply, trial.read.options), edits=(), damage_at=-1)
            for trial, reply in zip(own, reports["reply"], strict=True)
            if isinstance(trial.read, Choice)
        ]
        chosen = context.ask(self.name, judging)
        cost = reports["cost"].to_numpy() + chosen["cost"].to_numpy()
        rows = pd.DataFrame({"answer": chosen["answer"].to_numpy(), "cost": cost}, index=trials.index)
        return Reading(rows, "the model's own free report and the options, and no states")
