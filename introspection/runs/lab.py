"""What a benchmark is handed: the model's shape, and directions that stay the same when a run resumes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from interventions import Bank, Direction, concept_directions_by_layer, load_directions
from interventions.digest import digest, seed_from
from interventions.directions.audit import CollinearWarning
from interventions.models.bridge import Model
from interventions.points import layer_index
from introspection.design.benchmark import BANK_AUDIT
from introspection.errors import InputError
from introspection.protocol import Findings, Level
from introspection.subjects.base import Subject
from introspection.subjects.local import LocalSubject

if TYPE_CHECKING:
    from introspection.design.trials import Stage, Trial
    from introspection.runs.results import Results
    from introspection.runs.runner import Runner


class NeedsModel(BaseException):
    """Ends a rehearsal where it would need weights or results. A benchmark's own `except` must not swallow it."""


class Lab:
    def __init__(self, subject: Subject, seed: int, runner: Runner | None) -> None:
        """With no runner, it is a rehearsal."""
        self.subject, self.seed, self._runner = subject, seed, runner
        self._audits: list[dict[str, Level | None]] = []

    @property
    def local(self) -> LocalSubject:
        if not isinstance(self.subject, LocalSubject):
            raise InputError("Layers, directions and states need a model that runs on this machine.")
        return self.subject

    @property
    def depth(self) -> int:
        return self.local.layout.depth

    @property
    def width(self) -> int:
        return self.local.layout.width

    @property
    def tokenizer(self) -> Any:
        return self.local.shape.tokenizer

    @property
    def show_progress(self) -> bool:
        return self._live.show_progress

    @property
    def _live(self) -> Runner:
        if self._runner is None:
            raise NeedsModel
        return self._runner

    @property
    def model(self) -> Model:
        """Loads the weights. A resumed run repeats whatever is done with them, so prefer stages."""
        self._live.use(self.local)
        return self.local.model

    @property
    def path(self) -> Path:
        """The run folder."""
        return self._live.folder.path

    def ask(self, stage: Stage) -> Results:
        """Runs a stage from outside the benchmark's generator, as a comparator that needs the model does."""
        return self._live.run_stage(stage, self)

    def trial(self, number: int) -> Trial:
        """A trial of a stage that is being answered."""
        return self._live.in_flight[number]

    def layers(self, layers: Sequence[int] | None, *default_depths: float) -> list[int]:
        """These layers counted from 0 or, if none are given, those at these shares of the depth."""
        chosen = layers or [min(int(share * self.depth), self.depth - 1) for share in default_depths]
        return list(dict.fromkeys(layer_index(layer, self.depth) for layer in chosen))

    def directions(
        self, concepts: Sequence[str], layers: Sequence[int], *, audit: bool = True, **recipe: Any
    ) -> dict[int, Bank]:
        """Concept directions by layer, with the `recipe` of `concept_directions`. `audit` feeds `BANK_AUDIT`."""
        layers = self.layers(layers)
        key = (list(concepts), layers, recipe)
        banks = self.remember(
            key, concepts, layers, lambda: concept_directions_by_layer(self.model, concepts, layers, **recipe)
        )
        for layer, bank in banks.items() if audit else ():
            found = bank.audit
            self._audits.append(
                {
                    "layer": layer,
                    "directions": len(bank),
                    "largest cosine": found.max_cosine or 0.0,
                    "mean cosine": found.mean_cosine,
                    "positive": f"{found.positive_pairs} of {found.pairs}",
                    "shared axis": found.shared_axis,
                }
            )
        return banks

    def remember(
        self, key: object, names: Sequence[str], layers: Sequence[int], make: Callable[[], dict[int, Bank]]
    ) -> dict[int, Bank]:
        """Banks with these names at these layers, made once for each `key` and kept in the run folder.

        Making them again could change their last digits, and with them the trials. A rehearsal gets stand-ins.
        """
        with warnings.catch_warnings(action="ignore", category=CollinearWarning):
            # The audit is a gate here.
            return self._remembered(key, names, layers, make)

    def _remembered(
        self, key: object, names: Sequence[str], layers: Sequence[int], make: Callable[[], dict[int, Bank]]
    ) -> dict[int, Bank]:
        if self._runner is None:
            noise = {name: np.random.default_rng(seed_from(name)).standard_normal(self.width) for name in names}
            return {
                layer: Bank([Direction(torch.from_numpy(noise[name]), name, layer) for name in names])
                for layer in layers
            }
        paths = {layer: self.path / "directions" / f"{digest(key)[:16]}-{layer}.safetensors" for layer in layers}
        banks = {layer: load_directions(path) for layer, path in paths.items() if path.exists()}
        if len(banks) < len(paths):
            made = {layer: bank for layer, bank in make().items() if layer not in banks}
            self._runner.unsaved_banks |= {paths[layer]: bank for layer, bank in made.items()}
            banks |= made
        return {layer: banks[layer] for layer in layers}

    def with_audits(self, findings: Findings) -> Findings:
        if not self._audits:
            return findings
        worst = max(float(audit["largest cosine"] or 0) for audit in self._audits)
        measured, tables = {BANK_AUDIT.name: worst} | findings.measured, findings.tables | {"Bank audit": self._audits}
        return findings.model_copy(update={"measured": measured, "tables": tables})
