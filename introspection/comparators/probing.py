"""Probes as comparators. They work from the cache alone, so they can also be added after a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from introspection.comparators.base import Context, Reading, StateReader, describe_position
from introspection.errors import InputError
from introspection.protocol import Where
from introspection.runs.results import Results, where
from probes import ClassMean, LogisticReadout, Probe, cross_predict, few_shot, flops
from probes.protocol import fit_and_predict

_FOLDS = 5


def has_demonstrations(trials: pd.DataFrame) -> Any:
    return trials["demonstrations"].notna().to_numpy() if "demonstrations" in trials else np.zeros(len(trials), bool)


@dataclass(frozen=True)
class FewShot(StateReader):
    """Fitted afresh on each trial's own demonstrations: it sees just the examples that the model sees."""

    probe: Probe
    _: KW_ONLY
    shuffled: bool = False
    """Permutes the labels anew for each trial, which makes it a control."""

    def __post_init__(self) -> None:
        vars(self)["control"] |= self.shuffled

    def suits(self, trials: pd.DataFrame, results: Results) -> Any:
        return has_demonstrations(trials) & super().suits(trials, results)

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        parts, generator = [], np.random.default_rng([context.seed, int(trials.index[0])])
        for _, alike in trials.groupby(trials["demonstrations"].map(len)):
            for batch, states in self.batches(alike, context.results):
                labels = np.array(batch["demonstrations"].tolist())
                shots = labels.shape[1]
                labels = generator.permuted(labels, axis=1) if self.shuffled else labels
                answers = few_shot(self.probe, states[:, :shots], labels, states[:, shots])
                cost = flops(self.probe, shots, states.shape[-1], len(set(labels[0])))
                parts.append(pd.DataFrame({"answer": answers, "cost": cost and sum(cost)}, index=batch.index))
        labels_are = "shuffled labels" if self.shuffled else "labels"
        place = self.place(trials, context.results)
        return Reading(pd.concat(parts), f"states of the demonstrations and the query at {place}, and the {labels_are}")


def few_shot_readers(layer: int | None = None) -> list[FewShot]:
    """The usual readers for trials with demonstrations, and their control."""
    at = "" if layer is None else f"@{layer}"
    return [
        FewShot(f"class_mean{at}", ClassMean(), layer=layer),
        FewShot(f"class_mean_cosine{at}", ClassMean(metric="cosine"), layer=layer),
        FewShot(f"logistic{at}", LogisticReadout(), layer=layer),
        FewShot(f"class_mean_shuffled{at}", ClassMean(), layer=layer, shuffled=True),
    ]


def _shuffled(labels: Any, groups: Any, generator: np.random.Generator) -> Any:
    """Permuted so that no fold loses a class: within groups that mix classes, and else as whole groups."""
    by_group = pd.Series(labels).groupby(groups)
    if by_group.nunique().max() == 1:
        return generator.permutation(by_group.first().to_numpy(dtype=str))[groups]
    return by_group.transform(generator.permutation).to_numpy(dtype=str)


@dataclass(frozen=True)
class Fitted(StateReader):
    """Fitted on other trials' states and truths, and never on one that shares the test trial's `held_out` group."""

    probe: Probe
    _: KW_ONLY
    held_out: str | None = None
    """A factor. By default the first of cluster, carrier and pair that leaves every class something to learn from."""
    position: int = -1
    """Among the captured ones."""
    train: Where | None = None
    """Trials of any stage to fit on once, in place of cross-validation."""
    within: Sequence[str] | None = None
    """Factors whose levels each get a probe of their own. By default the report's groups, or none with `train`."""
    shuffled: bool = False

    def __post_init__(self) -> None:
        vars(self)["control"] |= self.shuffled

    def suits(self, trials: pd.DataFrame, results: Results) -> Any:
        # Where the model sees demonstrations, the truth depends on them, and a reader without them is a straw man.
        return trials["truth"].notna().to_numpy() & ~has_demonstrations(trials) & super().suits(trials, results)

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        results = context.results if self.train is None else context.results.whole_run
        within = self.within if self.within is not None else () if self.train is not None else results.protocol.by
        within = [name for name in within if name in trials]
        generator, parts, held = np.random.default_rng(context.seed), [], set()
        for _, test in trials.groupby(within, dropna=False, sort=False) if within else [((), trials)]:
            train = test
            if self.train is not None:
                levels = {name: test[name].iloc[0] for name in within}
                train = where(where(results.trials, self.train), levels).dropna(subset="truth")
            held.add(factor := self._held_out(train, test))
            labels = train["truth"].to_numpy(dtype=str)
            if self.shuffled:
                labels = _shuffled(labels, pd.factorize(train[factor])[0], generator)
            states = self.states_at(train, results, self.position)
            if len(set(labels)) == 1:
                answers, fits = np.repeat(labels[:1], len(test)), 0
            elif self.train is None:
                groups = pd.factorize(test[factor])[0]
                answers, fits = cross_predict(self.probe, states, labels, groups, _FOLDS), min(_FOLDS, groups.max() + 1)
            else:
                answers, fits = (
                    fit_and_predict(self.probe, states, labels, self.states_at(test, results, self.position)),
                    1,
                )
            cost = flops(self.probe, len(train), states.shape[-1], len(set(labels)))
            each = cost and cost[0] * fits / len(test) + cost[1]
            parts.append(pd.DataFrame({"answer": answers, "cost": each}, index=test.index))
        labels_are = "shuffled truths" if self.shuffled else "truths"
        state = f"the state of {describe_position(self.position)} at {self.place(trials, results)}"
        handed = f"{state}, and other trials' {labels_are}"
        return Reading(pd.concat(parts), handed, f"the trial's own {' or '.join(sorted(held))}")

    def _held_out(self, train: pd.DataFrame, test: pd.DataFrame) -> str:
        if train.empty:
            raise InputError(f"Comparator {self.name!r} has no training trial with {self.train}.")
        if self.held_out is not None and self.held_out not in test:
            raise InputError(f"Cannot hold out {self.held_out!r}: the trials have only {list(test.columns)}.")
        candidates = (
            [self.held_out] if self.held_out else [name for name in ("cluster", "carrier", "pair") if name in test]
        )
        for factor in candidates:
            if test[factor].isna().any() or train[factor].isna().any():
                continue
            if self.train is not None:
                if not test[factor].isin(train[factor]).any():
                    return factor
            elif test["truth"].nunique() == 1 or test.groupby("truth", observed=True)[factor].nunique().min() > 1:
                return factor
        cause = f"holding out {' or '.join(candidates)} does not allow that" if candidates else "no cluster is named"
        raise InputError(
            f"Comparator {self.name!r} must be tested on a group that it never saw, but {cause}; "
            "hold out a factor that every trial has, and that each truth has several levels of."
        )
