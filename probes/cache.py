"""A run's activations, read lazily from its shards.

Opening reads each shard's header and trial numbers, and keeps a few integers for each trial. States stay on disk
until they are asked for, and no file stays open, so the cache may be larger than memory and have any number of shards.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from probes.protocol import Array
from probes.shards import CacheError, Layout, Shard, TrialStates, save_shard

__all__ = ["ActivationCache", "CacheError", "TrialStates", "save_shard"]


class ActivationCache:
    """States by trial number. `shards` maps each file to the provenance it must hold, exactly."""

    def __init__(self, shards: Mapping[Path, Mapping[str, str]]) -> None:
        self._shards = [Shard(Path(path).absolute(), provenance) for path, provenance in shards.items()]
        layouts: dict[Layout, int] = {}
        columns = [np.empty((4, 0), np.int64)]
        for number, shard in enumerate(self._shards):
            shared = np.array([layouts.setdefault(layout, len(layouts)) for layout in shard.layouts], np.int64)
            places = np.arange(len(shard.trials))
            columns.append(np.stack([shard.trials, np.full_like(places, number), places, shared[shard.layout_of]]))
        index = np.concatenate(columns, axis=1)
        self._layouts = list(layouts)
        self._trials, self._shard_of, self._place_of, self._layout_of = index.take(index[0].argsort(), axis=1)
        if (repeats := np.flatnonzero(np.diff(self._trials) == 0)).size:
            first, second = (self._shards[number].path for number in self._shard_of[repeats[0] :][:2])
            raise CacheError(f"Trial {self._trials[repeats[0]]} is in both {first} and {second}.")

    def __len__(self) -> int:
        """The number of trials that have states."""
        return len(self._trials)

    def __contains__(self, trial: object) -> bool:
        return isinstance(trial, int | np.integer) and self._find(int(trial)) is not None

    def __iter__(self) -> Iterator[int]:
        return map(int, self._trials)

    def __getitem__(self, trial: int) -> TrialStates:
        entry = self._entry(trial)
        points = self.points(trial)
        pieces = self._shards[self._shard_of[entry]].read(self._place_of[[entry]], points)
        return TrialStates(np.concatenate([states for _, states in pieces]), points)

    def points(self, trial: int) -> tuple[str, ...]:
        """The points captured in a trial, in the order they were saved."""
        return self._layout(trial).points

    def positions(self, trial: int) -> int:
        """The number of token positions captured in a trial."""
        return self._layout(trial).positions

    def read(self, trials: Sequence[int] | Int[Array, " trial"], point: str) -> Float[Array, "trial position d"]:
        """The float32 states of these trials at one point, in the order asked."""
        wanted = np.asarray(trials)
        if wanted.ndim != 1 or not wanted.size or wanted.dtype.kind not in "iu":
            raise CacheError("Give a list of one or more trial numbers to read.")
        entries = self._trials.searchsorted(wanted)
        known = entries < len(self)
        known[known] = self._trials[entries[known]] == wanted[known]
        if not known.all():
            raise _no_states(wanted[known.argmin()])
        states = np.empty((len(wanted), *self._common_shape(entries, point)), np.float32)
        order = self._shard_of[entries].argsort(kind="stable")
        numbers, starts = np.unique(self._shard_of[entries[order]], return_index=True)
        for number, rows in zip(numbers, np.split(order, starts[1:]), strict=True):
            for among, piece in self._shards[number].read(self._place_of[entries[rows]], (point,)):
                states[rows[among]] = piece
        return states

    def _common_shape(self, entries: Int[Array, " trial"], point: str) -> tuple[int, int]:
        _, firsts = np.unique(self._layout_of[entries], return_index=True)
        samples = self._trials[entries[np.sort(firsts)]].tolist()
        lead = self._layout(samples[0])
        for trial in samples:
            points, positions, width = self._layout(trial)
            if point not in points:
                raise CacheError(f"Point {point!r} was not captured in trial {trial}, which has {list(points)}.")
            if (positions, width) != (lead.positions, lead.width):
                raise CacheError(
                    f"Trial {samples[0]} has {lead.positions} positions of width {lead.width} and trial {trial} has "
                    f"{positions} of width {width}, so they cannot be read together."
                )
        return lead.positions, lead.width

    def _find(self, trial: int) -> int | None:
        entry = int(self._trials.searchsorted(trial))
        return entry if entry < len(self._trials) and self._trials.item(entry) == trial else None

    def _entry(self, trial: int) -> int:
        entry = self._find(trial)
        if entry is None:
            raise _no_states(trial)
        return entry

    def _layout(self, trial: int) -> Layout:
        return self._layouts[int(self._layout_of[self._entry(trial)])]


def _no_states(trial: int) -> CacheError:
    return CacheError(f"No states were captured in trial {trial}.")
