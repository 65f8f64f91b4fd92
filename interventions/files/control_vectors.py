"""GGUF control vectors, as llama.cpp reads them: tensor `direction.N` is added to the output of block N."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from interventions.directions.direction import Direction
from interventions.errors import InterventionError
from interventions.extras import require
from interventions.files import provenance
from interventions.files.access import parsing

_ARCHITECTURE = "controlvector"
_HINT = f"{_ARCHITECTURE}.model_hint"


def write_gguf(path: Path, directions: Mapping[str, Direction], model_type: str | None) -> None:
    gguf = require("gguf", "gguf")
    keys: dict[int, str] = {}
    for key, direction in directions.items():
        if direction.layer is None or direction.layer < 1:
            raise InterventionError(
                f"a GGUF control vector holds layers from 1 up, but the layer of {key!r} is {direction.layer}"
            )
        if (other := keys.setdefault(direction.layer, key)) != key:
            raise InterventionError(
                f"a GGUF control vector holds one direction for each layer, but {other!r} and {key!r} are both at "
                f"layer {direction.layer}; choose one"
            )
    recorded = (each.source.get("model_type") for each in directions.values())
    writer = gguf.GGUFWriter(path, _ARCHITECTURE)
    writer.add_string(_HINT, model_type or next(filter(None, recorded), "unknown"))
    writer.add_uint32(f"{_ARCHITECTURE}.layer_count", len(keys))
    writer.add_string(provenance.KEY, provenance.describe(directions))
    for direction in directions.values():
        writer.add_tensor(f"direction.{direction.layer}", direction.vector.detach().cpu().float().numpy())
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def read_gguf(path: Path) -> dict[str, Direction] | list[Direction]:
    gguf = require("gguf", "gguf")

    class Reader(gguf.GGUFReader):  # type: ignore[misc, name-defined]
        def _get(self, offset: int, dtype: Any, count: int = 1, *rest: Any, **options: Any) -> Any:
            # The library reads on past the end of the file, for as long as a damaged length tells it to.
            if len(found := super()._get(offset, dtype, count, *rest, **options)) < count:
                raise EOFError
            return found

    with parsing("GGUF"):
        reader = Reader(path)
        fields = {name: field.contents() for name, field in reader.fields.items()}
        if (architecture := fields.get("general.architecture")) != _ARCHITECTURE:
            raise InterventionError(f"is not a control vector: its architecture is {architecture!r:.60}")
        vectors = {}
        for tensor in reader.tensors:
            match = re.fullmatch(r"direction\.(\d+)", tensor.name)
            if not match or tensor.data.dtype.kind != "f":
                raise InterventionError(f"tensor {tensor.name!r:.60} is not a vector of floats named direction.N")
            vectors[int(match[1])] = torch.tensor(tensor.data)
        if provenance.KEY in fields:
            return provenance.restore(fields[provenance.KEY], list(vectors.values()))
    source = {"method": "imported", "file": path.name, "model_type": fields.get(_HINT)}
    # Writers fill the layers that they do not steer with zeros.
    return [
        Direction(vectors[layer], path.stem, layer, None, source) for layer in sorted(vectors) if vectors[layer].any()
    ]
