"""What edits really did: the tokens they touched, how far they moved them, and the damage to the model's output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from interventions.engine.executor import Executor
from interventions.engine.results import Result
from interventions.engine.rows import Read, Row


@dataclass(frozen=True)
class Effects:
    """Measured, not assumed: a size that rounding swallowed shows as zero. Sizes are means over tokens and layers."""

    tokens: Int[Tensor, " request"]
    """How many of the tokens that ran were edited."""
    size: Float[Tensor, " request"]
    """The norm of the change."""
    relative_size: Float[Tensor, " request"]
    """That norm over the state's norm before."""
    damage: Float[Tensor, " request"]
    """KL(clean || edited) of the next-token distribution, in nats."""


class EffectsMeter:
    """Runs each distinct text once without edits, then compares the edited rows with those as they arrive."""

    def __init__(self, executor: Executor, rows: Sequence[Row], damage_reads: Sequence[Read]) -> None:
        self._executor, self._rows = executor, rows
        texts: dict[tuple[tuple[int, ...], bytes], int] = {}
        clean_rows = []
        self._clean_of = []
        for row, read in zip(rows, damage_reads, strict=True):
            if (key := (row.ids, read.positions.tobytes())) not in texts:
                texts[key] = len(texts)
                clean_rows.append(Row(row.ids, reads=(read,)))
            self._clean_of.append(texts[key])
        self._clean = {result.row: result.states[0] for group in executor.run(clean_rows) for result in group}
        self.rows = [
            replace(row, reads=(*row.reads, read), sized=True) for row, read in zip(rows, damage_reads, strict=True)
        ]
        """To be run in place of the rows given. The last read of each is the meter's."""
        self._values = torch.zeros(3, len(rows))

    def take(self, results: Sequence[Result]) -> None:
        results = [result for result in results if result.row < len(self._rows) and len(result.sizes)]
        if not results:
            return
        for row, _, sizes in results:
            moved, norm = sizes.T
            relative = np.divide(moved, norm, out=np.where(moved > 0, np.inf, 0.0), where=norm > 0)
            self._values[0, row], self._values[1, row] = moved.mean(), relative.mean()
        edited = [result.states[-1] for result in results]
        clean = torch.cat([self._clean[self._clean_of[result.row]] for result in results])
        damages = []
        for both in torch.stack([clean, torch.cat(edited)], dim=1).split(max(self._executor.head_rows // 2, 1)):
            distinct, inverse = both.flatten(0, 1).unique(dim=0, return_inverse=True)
            before, after = self._executor.logprobs(distinct)[inverse].unflatten(0, (-1, 2)).unbind(1)
            damages.append((before.exp() * (before - after)).nan_to_num(0.0).sum(-1).clamp(min=0).cpu())
        for result, damage in zip(results, torch.cat(damages).split([len(each) for each in edited]), strict=True):
            self._values[2, result.row] = damage.mean()

    def effects(self) -> Effects:
        return Effects(torch.tensor([len(touched(row)) for row in self._rows]), *self._values)


def touched(row: Row) -> list[int]:
    """The positions that any edit names."""
    selections = {placement.chosen for placement in row.placements}
    return sorted({position for chosen in selections for position in chosen.positions(len(row.ids)).tolist()})
