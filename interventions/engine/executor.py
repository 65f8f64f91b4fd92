"""Runs rows on one model, by the cheapest way that is right for it, within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interventions.edits import widened
from interventions.engine import plan
from interventions.engine.passes import Visit, pad, run_head, run_pass, run_stage, stage_points
from interventions.engine.rows import Row
from interventions.errors import InterventionError
from interventions.models import bridge
from interventions.models.bridge import Model
from interventions.placement import Indices
from interventions.points import Point

# A tree attends over more keys than a plain batch does, so it has to save some tokens to break even.
_TREE_BREAK_EVEN = 0.85
_T = TypeVar("_T")


@dataclass(frozen=True)
class Budget:
    """In tokens."""

    chunk: int
    """One pass over a tree. Attention grows with its square."""
    batch: int
    """One padded pass."""
    group: int
    """The states held between stages."""
    decoding: int
    """The key-value cache of the rows that decode together."""

    @classmethod
    def of(cls, model: Model, tokens: int | None = None) -> Budget:
        found, device = bridge.layout(model), model.device
        config, itemsize = found.config, bridge.module_of(model).dtype.itemsize
        heads = getattr(config, "num_attention_heads", 1)
        size = getattr(config, "head_dim", None) or found.width // heads
        cached = 2 * found.depth * (getattr(config, "num_key_value_heads", None) or heads) * size * itemsize
        if device.type == "cuda":
            unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            free = torch.cuda.mem_get_info(device)[0] + unused
            # A pass holds a few dozen vectors of the model's width for each token.
            batch = int(np.clip(free // (256 * found.width), 256, 16_384))
            budget = cls(min(batch, 2048), batch, 8 * batch, max(free // (4 * cached), 1))
        else:
            budget = cls(256, 1024, 8192, (1 << 30) // cached)
        if tokens is None:
            return budget
        if tokens < 1:
            raise InterventionError(f"token_budget must be positive, not {tokens}")
        return cls(min(budget.chunk, tokens), tokens, 8 * tokens, min(budget.decoding, 32 * tokens))

    def halved(self) -> Budget:
        return Budget(*(max(tokens // 2, 1) for tokens in vars(self).values()))


@dataclass(frozen=True)
class Abilities:
    """What a model has been shown to get right. The defaults suit any decoder."""

    trees: bool = False
    cached_decoding: bool = False
    skipping: tuple[Any, ...] | bool = False
    rope_switch: int | None = None
    """The length past which a whole batch changes to other rotary frequencies."""

    def is_long(self, length: int) -> bool:
        return self.rope_switch is not None and length > self.rope_switch


class Result(NamedTuple):
    row: int
    states: list[Float[Tensor, "position d"]]
    """One for each read."""
    sizes: Float[np.ndarray, "touched 2"]
    """For each edited token at each point, how far it moved and its norm before."""


class _Seen:
    """What a finished visit holds for each row."""

    def __init__(self, visit: Visit, paths: Sequence[Indices]) -> None:
        self._wanted, self._paths = visit.wanted, paths
        self._states = {point: widened(torch.cat(parts)).cpu() for point, parts in visit.states.items()}
        self._sizes = {point: torch.cat(parts).cpu().numpy() for point, parts in visit.sizes.items()}
        for point, states in self._states.items():
            require_finite(states, f"the states at layer {point}")

    def fill(self, index: int, row: Row, states: list[Any], sizes: list[Any]) -> None:
        path = self._paths[index]
        for slot, read in enumerate(row.reads):
            if read.point in self._states:
                found = self._states[read.point][np.searchsorted(self._wanted[read.point], path[read.positions])]
                states[slot] = found.mean(0, keepdim=True) if read.pooled else found
        touched: dict[Point, list[Indices]] = {}
        for placement in row.placements if row.sized else ():
            if placement.point in self._sizes:
                touched.setdefault(placement.point, []).append(placement.chosen.positions(len(path)))
        sizes += [self._sizes[point][path[np.unique(np.concatenate(parts))]] for point, parts in touched.items()]


def _gather(rows: Sequence[Row], visits: Iterator[tuple[Sequence[int], _Seen]]) -> list[Result]:
    states: list[list[Any]] = [[None] * len(row.reads) for row in rows]
    sizes = [[np.zeros((0, 2))] for _ in rows]
    for members, seen in visits:
        for at, index in enumerate(members):
            seen.fill(at, rows[index], states[index], sizes[index])
    return [Result(index, states[index], np.concatenate(sizes[index])) for index in range(len(rows))]


def require_finite(values: Tensor, what: str) -> None:
    if not values.isfinite().all():
        raise InterventionError(f"{what} are not finite: an edit is too large, or float16 overflowed; try bfloat16")


@dataclass
class Executor:
    model: Model
    abilities: Abilities
    budget: Budget

    def run(self, rows: Sequence[Row]) -> Iterator[list[Result]]:
        """Every row's reads, a group of rows at a time, in no set order."""
        rows = [row.trimmed(self.abilities.rope_switch) for row in rows]
        return self.within_memory(rows, self._groups, self._run_group)

    def work(self, rows: Sequence[Row]) -> int:
        """The tokens times blocks that `run` would compute."""
        rows = [row.trimmed(self.abilities.rope_switch) for row in rows]
        return sum(self._cheapest([rows[index] for index in group], planning=True)[1] for group in self._groups(rows))

    def within_memory(
        self,
        items: Sequence[_T],
        group: Callable[[Sequence[_T]], list[list[int]]],
        run: Callable[[Sequence[_T], Sequence[int]], Any],
    ) -> Iterator[Any]:
        """Runs the items in groups. If the device runs out of memory, what is left is regrouped at half the budget."""
        pending = group(items)[::-1]
        while pending:
            try:
                result = run([items[index] for index in pending[-1]], pending[-1])
            except torch.OutOfMemoryError:
                if self.budget == self.budget.halved():
                    raise
                self.budget = self.budget.halved()
                left = [index for indices in pending for index in indices]
                pending = [[left[at] for at in indices] for indices in group([items[index] for index in left])]
            else:
                pending.pop()
                yield result

    def _groups(self, rows: Sequence[Row]) -> list[list[int]]:
        kinds: dict[tuple[bool, Point], list[int]] = {}
        for index, row in enumerate(rows):
            kinds.setdefault((self.abilities.is_long(len(row.ids)), row.last_point), []).append(index)
        return [
            [indices[at] for at in group]
            for indices in kinds.values()
            for group in plan.groups([rows[index] for index in indices], self.budget.group)
        ]

    def _cheapest(self, rows: Sequence[Row], planning: bool = False) -> tuple[list[plan.Stage] | None, int]:
        """The stages of a tree, or None for padded batches, and the work."""
        last, lengths = rows[0].last_point, [len(row.ids) for row in rows]
        padded = sum(len(batch) * lengths[batch[0]] for batch in plan.batches(lengths, self.budget.batch))
        padded *= plan.blocks_needed(last)
        calibrates = not planning and any(map(is_uncalibrated, rows))
        if self.abilities.trees and not self.abilities.is_long(lengths[0]) and not calibrates:
            stages = plan.stages(rows, last)
            if plan.work(stages) < _TREE_BREAK_EVEN * padded:
                return stages, plan.work(stages)
        return None, padded

    def _run_group(self, rows: Sequence[Row], names: Sequence[int]) -> list[Result]:
        stages, _ = self._cheapest(rows)
        results = _gather(rows, self._run_padded(rows)) if stages is None else self.run_tree(rows, stages)
        return [result._replace(row=name) for name, result in zip(names, results, strict=True)]

    def _run_padded(self, rows: Sequence[Row]) -> Iterator[tuple[Sequence[int], _Seen]]:
        for members in plan.batches([len(row.ids) for row in rows], self.budget.batch):
            batch = [rows[index] for index in members]
            inputs, paths, edits = pad(batch, left=False)
            visit = Visit.of(batch, paths, edits, {read.point for row in batch for read in row.reads})
            run_pass(self.model, inputs, visit, stop=rows[0].last_point)
            yield members, _Seen(visit, paths)

    def run_tree(
        self, rows: Sequence[Row], stages: Sequence[plan.Stage], archive: dict[int, Any] | None = None
    ) -> list[Result]:
        """In the rows' order. `archive` receives each block's keys and values, with the paths that index them."""
        return _gather(rows, self._run_stages(rows, stages, archive))

    def _run_stages(
        self, rows: Sequence[Row], stages: Sequence[plan.Stage], archive: dict[int, Any] | None
    ) -> Iterator[tuple[Sequence[int], _Seen]]:
        from interventions.engine.caches import AncestorCache

        below = None
        for stage in stages:
            last = rows[0].last_point if stage is stages[-1] else None
            visit = Visit.of(rows, stage.tree.paths, stage.program, stage_points(stage, last))
            cache = AncestorCache(archive is not None)
            below = run_stage(
                self.model, stage, visit, below, last or Point(stage.blocks.stop), self.budget.chunk, cache
            )
            while archive is not None and cache.archive:
                block, chunks = cache.archive.popitem()
                archive[block] = (*(torch.cat(parts, dim=-2) for parts in zip(*chunks, strict=True)), stage.tree.paths)
            yield range(len(rows)), _Seen(visit, stage.tree.paths)

    def logprobs(self, states: Float[Tensor, "n d"]) -> Float[Tensor, "n vocab"]:
        """Of the next token, from states that leave the last block. Give it at most `head_rows` at once."""
        logits = run_head(self.model, states, self.abilities.skipping)
        logprobs = widened(logits).log_softmax(-1)
        # Any NaN or +inf among the logits spreads over the whole row.
        require_finite(logprobs.amax(-1), "the logits")
        return logprobs

    @property
    def head_rows(self) -> int:
        return max(self.budget.batch // 8, 1)


def is_uncalibrated(row: Row) -> bool:
    return any(placement.action.edit.needs_calibration for placement in row.placements)
