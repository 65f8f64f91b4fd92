"""The captures, comparators and controls that an experiment gets without asking.

Where a reader looks must not give the answer away. So its token depends only on the prompt (the last one that any trial
edits there), and its layer only on the report's group (the last one that any trial edits there).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from interventions import Capture, Generated, Selector
from interventions.digest import digest
from interventions.points import Part
from interventions.prompts import tokenize
from introspection.comparators.base import Comparator
from introspection.comparators.live import Lens, PromptOnly
from introspection.comparators.probing import Fitted, few_shot_readers
from introspection.comparators.rerun import RandomEdits
from introspection.design.trials import Choice, FreeText, Trial
from introspection.runs.lab import Lab
from probes import ClassMean, LogisticReadout


class Cast(NamedTuple):
    trials: Sequence[Trial]
    comparators: list[Comparator]
    notes: list[str]


def cast(trials: Sequence[Trial], lab: Lab, by: Sequence[str], twins: str | None, has_rivals: bool) -> Cast:
    """`has_rivals` says whether the user brought comparators that compete."""
    readers: list[Comparator] = []
    notes = []
    is_automatic = all(trial.capture is None for trial in trials)
    trials = _capturing(trials, lab, by) if is_automatic else trials
    if any(trial.demonstrations for trial in trials):
        readers += few_shot_readers()
    elif (factor := _held_out(trials, by, twins)) is not None:
        readers += [
            Fitted("class_mean", ClassMean(), held_out=factor),
            Fitted("logistic", LogisticReadout(), held_out=factor),
        ]
        if is_automatic:
            last = lab.depth - 1
            readers.append(Fitted("logistic_at_answer", LogisticReadout(), held_out=factor, layer=last, position=0))
    else:
        notes.append(
            "No probe was fitted, as none could be tested on unseen trials. That takes a factor, such as carrier, with "
            "two or more levels for each truth."
        )
    # Beating only the lens and the text would be no evidence, so with no probe they do not compete.
    control = not (readers or has_rivals)
    if _lens_can_read(trials, lab):
        readers.append(Lens(control=control))
    if edits := [edit for trial in trials for edit in trial.request.edits]:
        readers.append(PromptOnly("sham", control=control))
        if all(map(RandomEdits.fits, edits)):
            readers.append(RandomEdits())
        else:
            notes.append("There is no random control, as some edits have no direction to swap.")
    return Cast(trials, readers, notes)


def _capturing(trials: Sequence[Trial], lab: Lab, by: Sequence[str]) -> list[Trial]:
    """The answer token and then the edited one, at the edited layer and then the last."""
    keys = [(digest(trial.prompt), tuple(trial.levels.get(name) for name in by)) for trial in trials]
    prompts = {text: trial.prompt for (text, _), trial in zip(keys, trials, strict=True)}
    selectors: dict[str, set[Selector]] = defaultdict(set)
    layers: dict[object, int] = {}
    for (text, group), trial in zip(keys, trials, strict=True):
        for edit in trial.request.edits:
            selectors[text].add(edit.selector)
            point = max(edit.points(lab.depth))
            layers[group] = max(layers.get(group, 0), point.block - (point.part is Part.STREAM))
    sites = {}
    for text, each in selectors.items():
        tokens = tokenize(lab.tokenizer, prompts[text])
        sites[text] = max((position for selector in each for position in selector.in_prompt(tokens)), default=None)

    def capture(text: str, group: object, trial: Trial) -> Capture:
        site, layer = sites.get(text, -1), layers.get(group, lab.depth // 2)
        at = [-1, site] if site is not None else Generated(1) if isinstance(trial.read, FreeText) else [-1]
        return Capture(layer=list(dict.fromkeys([layer, lab.depth - 1])), at=at)

    return [replace(trial, capture=capture(*key, trial)) for key, trial in zip(keys, trials, strict=True)]


def _held_out(trials: Sequence[Trial], by: Sequence[str], twins: str | None) -> str | None:
    """The first factor of which, in every group, each truth has a level to learn from and another to be tested on."""
    table = pd.DataFrame([trial.levels | {"truth": trial.truth} for trial in trials if trial.capture is not None])
    table = table.dropna(subset="truth")
    for name in table.columns.drop([*by, "truth", twins], errors="ignore"):
        if table[name].notna().all() and table.groupby([*by, "truth"], dropna=False)[name].nunique().min() > 1:
            return str(name)
    return None


def _lens_can_read(trials: Sequence[Trial], lab: Lab) -> bool:
    offered = {trial.read.options for trial in trials if isinstance(trial.read, Choice) and trial.capture is not None}
    return bool(offered) and all(Lens.tells_apart(lab.tokenizer, options) for options in offered)
