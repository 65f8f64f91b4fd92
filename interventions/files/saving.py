"""Writing directions."""

from __future__ import annotations

from pathlib import Path

import safetensors.torch

from interventions.directions.keys import Directions, keyed
from interventions.errors import InterventionError
from interventions.extras import require
from interventions.files import provenance
from interventions.files.access import PathName, replacing
from interventions.files.control_vectors import write_gguf


def save_directions(path: PathName, directions: Directions, *, model_type: str | None = None) -> None:
    """Writes any mix of names and layers to `.safetensors`, or one direction for each layer to `.gguf`.

    An existing file is replaced only once the new one is whole. `model_type` is GGUF's hint of the architecture, for
    directions that do not record it.
    """
    path, found = writable(path), keyed(directions)
    with replacing(path) as draft:
        if path.suffix.lower() == ".gguf":
            write_gguf(draft, found, model_type)
        else:
            tensors = {key: each.vector.detach().cpu().float().clone() for key, each in found.items()}
            draft.write_bytes(safetensors.torch.save(tensors, {provenance.KEY: provenance.describe(found)}))


def writable(name: PathName) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".safetensors", ".gguf"):
        raise InterventionError(f"{path}: directions are saved as .safetensors or .gguf; end the name with one of them")
    if path.suffix.lower() == ".gguf":
        require("gguf", "gguf")
    return path
