"""The record that travels with saved directions: one JSON text in the file's metadata.

It has a format version and, in order, each direction's key, name, layer, model and source. Directions built together
have the same source, which is stored once.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from interventions.directions.direction import Direction
from interventions.errors import InterventionError

KEY = "interventions.directions"
VERSION = 1


def describe(directions: Mapping[str, Direction]) -> str:
    sources: dict[str, int] = {}
    entries = []
    for key, each in directions.items():
        try:
            source = sources.setdefault(json.dumps(dict(each.source)), len(sources))
        except (TypeError, ValueError) as error:
            raise InterventionError(f"the source of direction {key!r} cannot be saved: {error}") from None
        entries.append({"key": key, "name": each.name, "layer": each.layer, "model": each.model, "source": source})
    return json.dumps({"version": VERSION, "directions": entries, "sources": list(map(json.loads, sources))})


def restore(text: str, vectors: Sequence[Tensor]) -> dict[str, Direction]:
    record: dict[str, Any] = json.loads(text)
    if record["version"] != VERSION:
        raise InterventionError(
            f"has format version {record['version']!r:.20}, and this toolkit reads version {VERSION}; upgrade it"
        )
    sources = [dict(source) for source in record["sources"]]
    return {
        entry["key"]: Direction(vector, entry["name"], entry["layer"], entry["model"], sources[entry["source"]])
        for entry, vector in zip(record["directions"], vectors, strict=True)
    }
