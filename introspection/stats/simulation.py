"""Measure coverage, false wins and power on data with known answers.

    python -m introspection.stats.simulation --draws 200

Every scenario is screened with `draws` data sets. The worst of many noisy rates is biased, so each design's worst few
are measured again on fresh data, with ten times the draws, and the worst of those is printed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

import click
import numpy as np

from introspection.stats.arrays import Codes, Flags
from introspection.stats.bootstrap import crossed_bootstrap
from introspection.stats.clustered import ALPHA, accuracy_interval, lead_p_value
from introspection.stats.synthetic import Design, Effects

Rival = Literal["shared effects", "own effects", "steady comparator", "steady model"]
"""Whom the cluster effects touch: both answerers alike, each independently, or only one of them."""

DESIGNS = (
    Design(4, 3),
    Design(8, 3),
    Design(6, 2),
    Design(2, 3),
    Design(4, 1),
    Design(8, 1),
    Design(8, 11),
    Design(8, 3, "ragged"),
    Design(6, 3, "nested"),
    Design(4, 3, "unclustered"),
)
MODERATE = Effects(0.6, 0.6, 0.4)
EFFECTS = (
    Effects(),
    MODERATE,
    Effects(1.4, 1.5, 0.9),
    Effects(concept=1.8, cell=0.3),
    Effects(carrier=1.8, cell=0.3),
    Effects(cell=1.7),
    Effects(1.6, 0.3, 0.5, skew=-1),
    Effects(0.5, 1.6, 0.2, skew=-1),
    Effects(1.2, 1.4, 0.4, skew=1),
)
# 0.72 and 0.79 lie just under the all-right bounds of 4 by 3 and 8 by 11, where coverage is at its weakest.
ACCURACIES = (0.05, 0.5, 0.72, 0.79, 0.9, 0.98)
PER_CELL = (1, 3, 12)
LEADS = ((0.98, 0.25), (0.98, 0.5), (0.9, 0.5), (0.9, 0.7))
RETESTED = 4


@dataclass(frozen=True)
class Scenario:
    """One world. The comparator is as accurate as the model unless `rival_accuracy` is given."""

    design: Design
    effects: Effects
    accuracy: float
    per_cell: int = 12
    rival: Rival = "own effects"
    rival_accuracy: float | None = None

    def coverage(
        self,
        draws: int,
        rng: np.random.Generator,
        interval: Callable[[Flags, list[Codes]], tuple[float, float]] = accuracy_interval,
    ) -> float:
        """The share of intervals that hold the true accuracy."""
        effects = self.effects.within(self.design)
        intervals = (
            interval(effects.answer(effects.draw(*grid, rng), self.accuracy, rng), clusters)
            for grid, clusters in self._grids(draws, rng)
        )
        return sum(low <= self.accuracy <= high for low, high in intervals) / draws

    def wins(self, draws: int, rng: np.random.Generator) -> float:
        """The share of data sets on which the model is declared the winner."""
        ours = Effects() if self.rival == "steady model" else self.effects.within(self.design)
        theirs = Effects() if self.rival == "steady comparator" else self.effects.within(self.design)
        rival_accuracy = self.accuracy if self.rival_accuracy is None else self.rival_accuracy
        wins = 0
        for grid, clusters in self._grids(draws, rng):
            drawn = ours.draw(*grid, rng)
            rival_drawn = drawn if self.rival == "shared effects" else theirs.draw(*grid, rng)
            answers = ours.answer(drawn, self.accuracy, rng), theirs.answer(rival_drawn, rival_accuracy, rng)
            wins += lead_p_value(*answers, clusters) <= ALPHA
        return wins / draws

    def _grids(self, draws: int, rng: np.random.Generator) -> Iterator[tuple[tuple[Codes, Codes], list[Codes]]]:
        for _ in range(draws):
            grid = self.design.draw(self.per_cell, rng)
            yield grid, [] if self.design.layout == "unclustered" else list(grid)


def scenarios(design: Design, rivals: Sequence[Rival] = ("own effects",)) -> list[Scenario]:
    """Every world of one design in which the two answerers are equally accurate."""
    effects = [Effects()] if design.layout == "unclustered" else EFFECTS
    return [Scenario(design, *rest) for rest in product(effects, ACCURACIES, PER_CELL, rivals)]


def _worst(rate: Callable[[Scenario, int], float], worlds: list[Scenario], draws: int) -> tuple[float, float]:
    """The highest rate, measured afresh, and the mean rate."""
    screened = [rate(world, draws) for world in worlds]
    highest = max(rate(worlds[index], 10 * draws) for index in np.argsort(screened)[-RETESTED:])
    return highest, float(np.mean(screened))


def _measure(design: Design, draws: int, rng: np.random.Generator) -> list[float]:
    misses = _worst(lambda world, n: 1 - world.coverage(n, rng), scenarios(design), draws)
    false_wins = _worst(lambda world, n: world.wins(n, rng), scenarios(design, get_args(Rival)), draws)
    effects = Effects() if design.layout == "unclustered" else MODERATE
    bootstrap = Scenario(design, effects, 0.9).coverage(
        5 * draws, rng, lambda correct, clusters: crossed_bootstrap(correct, clusters, draws=1000)
    )
    power = [Scenario(design, effects, ours, rival_accuracy=theirs).wins(5 * draws, rng) for ours, theirs in LEADS]
    return [*(1 - rate for rate in misses), bootstrap, *false_wins, *power]


@click.command()
@click.option("--draws", type=click.IntRange(min=1), default=200, help="Data sets per scenario in the screen.")
@click.option("--seed", type=click.IntRange(min=0), default=31415)
def main(draws: int, seed: int) -> None:
    """Print the simulation as a Markdown table, in percent."""
    header = ["Design", "Coverage, worst", "Coverage, mean", "Bootstrap coverage", "False wins, worst"]
    header += ["False wins, mean", *(f"Power, {ours} v {theirs}" for ours, theirs in LEADS)]
    click.echo(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for design, rng in zip(DESIGNS, np.random.default_rng(seed).spawn(len(DESIGNS)), strict=True):
        click.echo(f"| {design} | {' | '.join(f'{100 * rate:.1f}' for rate in _measure(design, draws, rng))} |")


if __name__ == "__main__":
    main()
