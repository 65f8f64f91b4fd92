"""How an adapter is trained, and the order in which it meets its trials."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from interventions.digest import digest
from introspection.design.settings import Count, Strength
from introspection.design.trials import Trial
from introspection.protocol import Record

Loss = Literal["vocabulary", "options"]
"""Cross-entropy over every token, or over the options alone, which fixes their order and lets them all sink."""


class Recipe(Record):
    """LoRA on every linear layer of the blocks, with AdamW at a constant rate."""

    rank: Count = 16
    alpha: Strength = 32
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.05
    learning_rate: Strength = 1e-4
    batch_size: Count = 4
    epochs: Count = 6
    loss: Loss = "vocabulary"
    seed: Annotated[int, Field(ge=0)] = 0
    """For the initial weights, the dropout and the order of the trials."""

    def batches(self, trials: Sequence[Trial]) -> list[list[int]]:
        """Each step's trials. Those of one prompt and cluster stay together: twins share most of their pass."""
        together = defaultdict(list)
        for index, trial in enumerate(trials):
            together[digest(trial.prompt), trial.cluster].append(index)
        groups, generator, steps = list(together.values()), np.random.default_rng(self.seed), []
        for _ in range(self.epochs):
            order = np.concatenate([generator.permutation(groups[at]) for at in generator.permutation(len(groups))])
            steps += [
                order[start : start + self.batch_size].tolist() for start in range(0, len(order), self.batch_size)
            ]
        return steps
