"""Clustered right-or-wrong data whose true accuracy is known.

A unit is right when the sum of its concept's, carrier's and cell's effects and logistic noise passes a threshold.
The threshold is the quantile of that sum which gives the asked accuracy over all possible clusters.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from introspection.stats.arrays import Codes, Flags, Reals

POPULATION = 400_000


@dataclass(frozen=True)
class Design:
    """A grid of clusters. "ragged" has unequal and empty cells, and "nested" gives each concept its own carriers."""

    concepts: int
    carriers: int
    layout: Literal["crossed", "ragged", "nested", "unclustered"] = "crossed"

    def __str__(self) -> str:
        return f"{self.concepts} x {self.carriers}" + ("" if self.layout == "crossed" else f", {self.layout}")

    def draw(self, per_cell: int, rng: np.random.Generator) -> tuple[Codes, Codes]:
        """Each unit's concept and carrier."""
        sizes = np.full((self.concepts, self.carriers), per_cell)
        if self.layout == "ragged":
            sizes *= rng.integers(1, 4, (self.concepts, 1)) * rng.integers(1, 3, self.carriers)
            sizes *= (rng.random(sizes.shape) > 0.25) | np.eye(*sizes.shape, dtype=bool)
        cells = np.repeat(np.arange(sizes.size), sizes.ravel())
        return cells // self.carriers, cells if self.layout == "nested" else cells % self.carriers


@dataclass(frozen=True)
class Effects:
    """Standard deviations in logits. A `skew` of -1 gives a long tail of hard clusters, and 1 of easy ones."""

    concept: float = 0
    carrier: float = 0
    cell: float = 0
    skew: Literal[-1, 0, 1] = 0

    def within(self, design: Design) -> "Effects":
        """With one carrier the claim is about that carrier, so its effect is part of the true accuracy."""
        return replace(self, carrier=0) if design.carriers == 1 else self

    def draw(self, concepts: Codes, carriers: Codes, rng: np.random.Generator) -> Reals:
        """Each unit's summed effect."""
        cells = concepts * (carriers.max() + 1) + carriers
        return np.asarray(
            sum(
                scale * self.standard(codes.max() + 1, rng)[codes]
                for scale, codes in ((self.concept, concepts), (self.carrier, carriers), (self.cell, cells))
            )
        )

    def standard(self, size: int, rng: np.random.Generator) -> Reals:
        return self.skew * (rng.exponential(size=size) - 1) if self.skew else rng.standard_normal(size)

    def answer(self, drawn: Reals, accuracy: float, rng: np.random.Generator) -> Flags:
        """Whether each unit is answered right, given effects from `draw`."""
        correct: Flags = drawn + rng.logistic(size=len(drawn)) > _threshold(self, accuracy)
        return correct


@cache
def _threshold(effects: Effects, accuracy: float) -> float:
    rng = np.random.default_rng(0)
    scales = effects.concept, effects.carrier, effects.cell
    latent = rng.logistic(size=POPULATION) + sum(scale * effects.standard(POPULATION, rng) for scale in scales)
    return float(np.quantile(latent, 1 - accuracy))
