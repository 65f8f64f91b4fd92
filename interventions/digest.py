"""Content digests of edits and whatever they hold, for comparing, sharing, seeding and storing them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch


def digest(value: object, *, in_process: bool = False) -> str:
    """A digest that is the same in every process.

    Code and opaque objects can only be told apart by name across processes. `in_process` tells them apart by
    identity as well, which is what sharing a computation needs.
    """
    hasher = hashlib.blake2b(digest_size=16)
    for part in _parts(value, in_process):
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.hexdigest()


def seed_from(*values: object) -> int:
    """A 63-bit seed that depends on these values alone."""
    return int(digest(values)[:16], 16) >> 1


def attributes(value: object) -> dict[str, Any]:
    """What an object holds, less what it has derived and cached."""
    kind = type(value)
    held = {name: each for name, each in vars(value).items() if type(getattr(kind, name, None)) is not cached_property}
    # A dataclass with slots keeps its fields elsewhere.
    names = [field.name for field in fields(value)] if is_dataclass(value) else []
    return held | {name: getattr(value, name) for name in names if name not in held and hasattr(value, name)}


def _parts(value: object, in_process: bool) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, str | bytes | int | float):
        yield repr(value).encode()
    elif isinstance(value, torch.Tensor):
        # Two parameters that are equal today still each need their own gradient.
        learned = id(value) if in_process and value.requires_grad else ""
        yield f"{value.dtype}{tuple(value.shape)}{learned}".encode()
        yield value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, Mapping):
        yield b"mapping"
        yield from _parts(sorted(value.items(), key=lambda item: str(item[0])), in_process)
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}]".encode()
        for item in value:
            yield from _parts(item, in_process)
    elif is_dataclass(value) and not isinstance(value, type) and hasattr(value, "__dict__"):
        yield from _parts((type(value), attributes(value)), in_process)
    elif in_process:
        yield f"object {id(value)}".encode()
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__).encode()
        if isinstance(value, torch.nn.Module):
            yield from _parts(value.state_dict(), in_process)
