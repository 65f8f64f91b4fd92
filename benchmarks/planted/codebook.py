"""Can four examples teach a model a code for its own states, and does it beat a reader of the same states?"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any, ClassVar, Literal

from benchmarks.materials import CARRIERS, EVALUATION, LABELS, PlantedSettings, TwoLabels
from benchmarks.planted.episodes import HEADER, TWINS, Episode, Planted, in_twos, matched_strength, plant
from interventions import Bank, Direction
from introspection import (
    BANK_AUDIT,
    Benchmark,
    Lab,
    Many,
    Plot,
    PromptOnly,
    Protocol,
    Stage,
    Stages,
    Strength,
    Text,
    Trial,
    few_shot_readers,
)

Task = Literal["polarity", "content", "random_polarity", "polarity_weak", "random_pair"]
Arm = Literal["target", "random", "shuffled", "query_only", "clean"]


class CodebookSettings(PlantedSettings):
    smoke: ClassVar[dict[str, Any]] = {"concepts": EVALUATION[:2], "carriers": CARRIERS[:1]}

    tasks: Many[Task] = ("polarity", "content", "random_polarity", "polarity_weak")
    """What the two states are: a concept and its negation, two concepts, or random directions in those shapes."""
    arms: Many[Arm] = ("target",)
    """The controls swap in random or shuffled directions, leave the demonstrations unedited, or edit nothing."""
    weak: Strength = 0.15
    """The share of the strength that polarity_weak uses."""
    labels: TwoLabels = LABELS[:2]
    """Two labels of one token each."""
    header: Text = HEADER
    """The instructions, with {0} and {1} for the labels."""


class Codebook(Benchmark[CodebookSettings]):
    def protocol(self) -> Protocol:
        settings = self.settings
        arm = ("arm",) if settings.arms != ("target",) else ()
        return Protocol(
            question="Do four examples teach the model a code for its states better than they teach a cheap reader?",
            prediction="The model beats guessing on concept directions, and the class mean beats the model.",
            by=("task", *arm, *settings.sweep),
            gates=(BANK_AUDIT,),
            plots=tuple(Plot(name=x, title=f"Pair accuracy by {x}", x=x, panel="task") for x in settings.sweep),
        )

    def stages(self, lab: Lab) -> Stages:
        banks = lab.directions(
            self.settings.concepts, lab.layers(self.settings.layers, 0.25), center=self.settings.center
        )
        yield Stage("codebook", self._trials(banks), [*few_shot_readers(), PromptOnly()], twins=TWINS)
        return None

    def _trials(self, banks: dict[int, Bank]) -> Iterator[Trial]:
        settings = self.settings
        episode = Episode(settings.labels, settings.header)
        grid = product(
            settings.carriers, banks, settings.strengths, settings.tasks, settings.arms, in_twos(settings.concepts)
        )
        for carrier, layer, strength, task, arm, pair in grid:
            planted = self._planted(task, arm, banks[layer][pair[0]], banks[layer][pair[1]], strength)
            yield from episode.trials(
                planted, carrier, pair[0], [layer], task=task, arm=arm, layer=layer, strength=strength
            )

    def _planted(self, task: Task, arm: Arm, first: Direction, second: Direction, strength: float) -> Planted:
        seed = self.settings.seed
        if task.startswith("random") or arm == "random":
            first, second = first.random(seed), second.random(seed)
        if arm == "shuffled":
            first, second = first.shuffled(seed), second.shuffled(seed)
        if "polarity" in task:
            second = -first
        strength = matched_strength(first, second, strength * (self.settings.weak if task == "polarity_weak" else 1))
        return plant(first, second, strength, demonstrations=arm not in ("query_only", "clean"), query=arm != "clean")
