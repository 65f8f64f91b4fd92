"""The file format of cached activations: one safetensors file for each unit of a run.

A probe reads one point of many trials, so states are stored by point. Trials with the same points and shape share a
*layout*. A shard holds:

- `trials`: the trial numbers, ascending, and `layouts`: each trial's index in the header's list of layouts;
- `<positions>x<width>/<point>`: `[trial, position, d]`, for the trials of that shape that have that point, in order;
- one metadata entry: JSON with the format version, the provenance and the layouts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from probes.protocol import Array

FORMAT_VERSION = 1
_HEADER = "activation_cache"
# Reading through a gap this small is quicker than asking for the rows on either side separately.
_GAP_BYTES = 2**15
_PIECE_BYTES = 2**20


class CacheError(ValueError):
    """A shard is not the one expected, or the cache lacks the states asked for."""


@dataclass(frozen=True, eq=False)
class TrialStates:
    """What was captured in one trial. A point is a place in the model, labelled like "8" or "8.mlp"."""

    states: Float[Array, "point position d"]
    points: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.states.ndim != 3 or len(self.states) != len(self.points):
            raise CacheError(
                f"States at {len(self.points)} points need shape [{len(self.points)}, position, d], "
                f"but the shape is {self.states.shape}."
            )
        if len(set(self.points)) != len(self.points) or not all(isinstance(point, str) for point in self.points):
            raise CacheError(f"Points must be distinct strings, but are {self.points}.")


class Layout(NamedTuple):
    points: tuple[str, ...]
    positions: int
    width: int

    def tensor(self, point: str) -> str | None:
        """The name of the tensor that holds this point, if the layout has it."""
        return f"{self.positions}x{self.width}/{point}" if point in self.points else None


def save_shard(trials: Mapping[int, TrialStates], provenance: Mapping[str, str]) -> bytes:
    """The bytes of a shard, the same for the same input. Trials with no states are left out."""
    kept = sorted(trial for trial, captured in trials.items() if captured.states.size)
    layouts: dict[Layout, int] = {}
    layout_of = []
    rows: dict[Any, list[Array]] = defaultdict(list)
    for trial in kept:
        captured = trials[trial]
        layout = Layout(tuple(captured.points), *captured.states.shape[1:])
        layout_of.append(layouts.setdefault(layout, len(layouts)))
        for point, states in zip(layout.points, captured.states, strict=True):
            rows[layout.tensor(point)].append(states)
    tensors = {name: np.array(states, np.float32, order="C") for name, states in rows.items()}
    tensors |= {"trials": np.array(kept, np.int64), "layouts": np.array(layout_of, np.int32)}
    header = {"version": FORMAT_VERSION, "provenance": dict(provenance), "layouts": list(layouts)}
    return save(tensors, {_HEADER: json.dumps(header, sort_keys=True)})


class Shard:
    """The index of one shard. The file is opened, and checked again, for each read."""

    def __init__(self, path: Path, provenance: Mapping[str, str]) -> None:
        self.path = path
        with self._open() as file:
            self._metadata = file.metadata() or {}
            if _HEADER not in self._metadata:
                raise CacheError(f"{path} is not an activation shard.")
            header = json.loads(self._metadata[_HEADER])
            if header["version"] != FORMAT_VERSION:
                raise CacheError(
                    f"{path} has cache format {header['version']!r}, and this version reads format {FORMAT_VERSION}."
                )
            for key in sorted({*provenance, *header["provenance"]}):
                if (found := header["provenance"].get(key)) != provenance.get(key):
                    raise CacheError(
                        f"{path} was made with {key} {found!r}, but this run needs {provenance.get(key)!r}."
                    )
            self.layouts = [Layout(tuple(points), *shape) for points, *shape in header["layouts"]]
            self.trials: Int[Array, " trial"] = file.get_tensor("trials")
            self.layout_of: Int[Array, " trial"] = file.get_tensor("layouts")
            if self.trials.shape != self.layout_of.shape or set(self.layout_of.tolist()) != {*range(len(self.layouts))}:
                raise CacheError(f"{path} is damaged: its index does not match its header.")

    def read(self, places: Int[Array, " trial"], points: tuple[str, ...]) -> Iterator[tuple[Array, Array]]:
        """For each point in turn, pieces of the trials at `places`: their indices in `places`, and their states.

        The trials must all have these points, and one shape.
        """
        layout = self.layouts[self.layout_of[places[0]]]
        gap, piece = (1 + size // (4 * layout.positions * layout.width) for size in (_GAP_BYTES, _PIECE_BYTES))
        order = places.argsort()
        with self._open() as file:
            if file.metadata() != self._metadata or not np.array_equal(file.get_tensor("trials"), self.trials):
                raise CacheError(f"{self.path} has changed since the cache was opened.")
            for point in points:
                name = layout.tensor(point)
                stored = np.array([other.tensor(point) == name for other in self.layouts])[self.layout_of]
                tensor = file.get_slice(name)
                if (tensor.get_dtype(), tensor.get_shape()) != ("F32", [stored.sum(), layout.positions, layout.width]):
                    raise CacheError(f"{self.path} is damaged: the states at point {point} do not match its index.")
                rows = stored.cumsum()[places[order]] - 1
                breaks = np.flatnonzero((np.diff(rows) > gap) | (np.diff(rows // piece) > 0)) + 1
                for start, stop in zip([0, *breaks], [*breaks, len(rows)], strict=True):
                    first, last = int(rows[start]), int(rows[stop - 1])
                    yield order[start:stop], tensor[first : last + 1][rows[start:stop] - first]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with safe_open(self.path, framework="numpy") as file:
                yield file
        except CacheError:
            raise
        except FileNotFoundError as error:
            raise CacheError(f"{self.path} is missing.") from error
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise CacheError(f"{self.path} is truncated, damaged or not an activation shard ({error}).") from error
