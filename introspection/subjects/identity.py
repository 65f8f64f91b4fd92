"""Which weights a run used, so that it is never resumed or read as though they were others."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import torch

from interventions.digest import digest
from introspection.errors import InputError

# Sampling finds a change to any one matrix of a large model without reading gigabytes.
_SAMPLES, _SAMPLE_BYTES = 4096, 4096
_MODEL_FILES = ("*.safetensors", "*.bin", "*config.json", "tokenizer.json", "*.jinja")


def revision_of(name: str, config_file: str, revision: str | None = None) -> str:
    """The commit of a model on the hub, or a digest of a folder's files."""
    folder = Path(name)
    if not folder.is_dir():
        from transformers.utils.hub import cached_file

        try:
            return Path(str(cached_file(name, config_file, revision=revision))).parent.name
        except (OSError, ValueError):
            raise InputError(f"{name!r} is neither a folder nor a name on the hub with a {config_file}.") from None
    if not (folder / config_file).is_file():
        raise InputError(f"{folder} has no {config_file}.")
    hasher = hashlib.blake2b(digest_size=16)
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)}):
        size = path.stat().st_size
        hasher.update(f"{path.name}{size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                file.seek(offset)
                hasher.update(file.read(_SAMPLE_BYTES))
    return f"files-{hasher.hexdigest()}"


def revision_in_memory(module: Any) -> str:
    """A model that is handed over loaded may have been trained since, whatever its name says."""
    weights = [(name, values.detach().flatten()) for name, values in module.named_parameters() if not values.is_meta]
    marks = [(name, values[:: max(len(values) // 256, 1)], _checksum(values)) for name, values in weights]
    return f"weights-{digest(marks)}"


def _checksum(values: torch.Tensor) -> int:
    """Samples at even steps lie in a few columns, and miss a change to one neuron. A sum of the bits is exact."""
    bits = values.view({1: torch.int8, 2: torch.int16}.get(values.element_size(), torch.int32))
    return sum(int(part.sum()) for part in bits.split(1 << 22))
