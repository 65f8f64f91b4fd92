"""Whether a computed state can be moved: transplanted into a pair's other problem, it must bring its answer along."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.computed.donors import Pair
from interventions import Capture, Patch
from introspection import Results, Stage, Trial

SELF_SHIFT = 1e-4
SWAPPING = 0.8
RECOVERY = 0.5
_NO_GAP = 1e-3
"""Recovery is undefined where the two problems' logit gaps are closer than this."""


@dataclass(frozen=True)
class Transplants:
    pairs: Sequence[Pair]
    clean: Results
    """Each pair's two problems in turn, unedited, with their states."""
    patched: Results

    def state(self, pair: int, side: int, layer: int) -> np.ndarray:
        return np.asarray(self.clean.states([self.clean.trials.index[2 * pair + side]], layer)[0, 0])

    def outcomes(self, layer: int) -> pd.DataFrame:
        """A row for each pair, with the share of its two transplants that carry the donor's answer."""
        clean, swapped, own = self.clean.trials, *(self.patched.where(layer=layer, own=own) for own in (False, True))
        logprobs, after = np.array(clean["logprobs"].tolist()), np.array(swapped["logprobs"].tolist())
        options, rows = clean["options"].iloc[0], np.arange(len(clean))
        answers = np.array([options.index(truth) for truth in clean["truth"]])
        donors = rows ^ 1
        recipient, donor, patched = (
            each[rows, answers[donors]] - each[rows, answers] for each in (logprobs, logprobs[donors], after)
        )
        recovery = (patched - recipient) / np.where(abs(donor - recipient) < _NO_GAP, np.nan, donor - recipient)
        shift = abs(np.array(own["logprobs"].tolist()) - logprobs).max(1) if len(own) else np.nan
        columns = {
            "right": _top_is_truth(clean),
            "carried": _top_is_truth(swapped),
            "recovery": recovery,
            "shift": shift,
        }
        return pd.DataFrame(columns).groupby(rows // 2).agg(dict.fromkeys(columns, "mean") | {"shift": "max"})

    def summary(self, layer: int) -> dict[str, float]:
        outcomes = self.outcomes(layer)
        return {
            "unedited right": outcomes["right"].mean(),
            "pairs that swap": (outcomes["carried"] == 1).mean(),
            "recovery": outcomes["recovery"].mean(),
        }

    def best_layer(self, layers: Sequence[int]) -> int:
        """The earliest that passes, which leaves the most blocks to read it. Failing that, the nearest miss."""
        found = pd.DataFrame(map(self.summary, layers), index=list(layers)).fillna(-np.inf).sort_index()
        passing = found[(found["pairs that swap"] >= SWAPPING) & (found["recovery"] >= RECOVERY)]
        return int(passing.index[0] if len(passing) else found.sort_values(["pairs that swap", "recovery"]).index[-1])


def _top_is_truth(trials: pd.DataFrame) -> Any:
    """Over the whole vocabulary."""
    return ((trials["answer"] == trials["truth"]) & trials["format_ok"]).to_numpy(float)


def transplant(
    name: str, pairs: Sequence[Pair], layers: Sequence[int], onto_itself: bool = False
) -> Generator[Stage, Results, Transplants]:
    """Two stages: every problem unedited, then with its partner's state, and if asked its own, at each layer."""
    problems = [problem for pair in pairs for problem in pair]
    asked = [Trial(p.prompt, p.read, truth=p.answer, capture=Capture(layer=layers, at=p.at)) for p in problems]
    clean = yield Stage(f"{name}.unedited", asked, scored=False)
    states = {layer: clean.states(clean.trials.index, layer) for layer in layers}

    def patched() -> Iterator[Trial]:
        for (at, problem), layer, own in product(enumerate(problems), layers, (False, True)[: 1 + onto_itself]):
            donor = at if own else at ^ 1
            patch, factors = Patch(states[layer][donor], layer=layer, at=problem.at), {"layer": layer, "own": own}
            yield Trial(problem.prompt, problem.read, truth=problems[donor].answer, edits=patch, factors=factors)

    return Transplants(pairs, clean, (yield Stage(f"{name}.patched", patched(), scored=False)))
