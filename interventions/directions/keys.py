"""The keys that directions go by, in a bank and in a file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from interventions.directions.direction import Direction
from interventions.errors import InterventionError

Directions: TypeAlias = Direction | Mapping[Any, Any] | Iterable[Any]
"""A direction, a mapping of keys to directions or vectors, or any list of these. Banks by layer are accepted too."""


def keyed(directions: Directions) -> dict[str, Direction]:
    """Each direction under its key or else its name, with `@layer` added where that would occur twice."""
    entries = [(key or f"direction_{at}", each) for at, (key, each) in enumerate(_entries(directions))]
    counts = Counter(key for key, _ in entries)
    found: dict[str, Direction] = {}
    for name, direction in entries:
        key = name if counts[name] == 1 or direction.layer is None else f"{name}@{direction.layer}"
        if key in found:
            raise InterventionError(f"two directions at one layer are called {name!r}; give them different names")
        found[key] = direction
    if not found:
        raise InterventionError("there are no directions: at least one is needed")
    if len(widths := {direction.width for direction in found.values()}) > 1:
        raise InterventionError(f"the directions differ in width, from {min(widths)} to {max(widths)}")
    return found


def _entries(value: Any) -> Iterator[tuple[str, Direction]]:
    if isinstance(value, Mapping):
        for key, held in value.items():
            if isinstance(held, Mapping):
                yield from _entries(held)
                continue
            direction = Direction.of(held)
            if not isinstance(key, str) and key is not None and key == direction.layer:
                key = direction.name
            if not isinstance(key, str):
                raise InterventionError(f"directions are keyed by name, not {key!r}; a Direction holds its own layer")
            yield key, direction if direction is held else replace(direction, name=key)
    elif isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 2) > 1:
        for held in value:
            yield from _entries(held) if isinstance(held, Mapping) else _entries(Direction.of(held))
    else:
        direction = Direction.of(value)
        yield direction.name, direction
