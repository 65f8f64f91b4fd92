"""A direction in the residual stream, with where it came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from interventions.digest import digest, seed_from
from interventions.errors import InterventionError
from interventions.points import as_layers


def as_floats(values: Tensor | ArrayLike, what: str) -> Tensor:
    """A finite float32 copy on the CPU. A tensor that is being learned is kept as it is, so gradients reach it."""
    try:
        tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, dtype=np.float64))
    except (TypeError, ValueError):
        raise InterventionError(f"{what} must be numbers in a tensor or an array, not {values!r:.60}") from None
    if not tensor.requires_grad:
        tensor = tensor.to("cpu", torch.float32, copy=True)
    if not tensor.isfinite().all():
        raise InterventionError(f"{what} is not finite: it holds NaN or infinity")
    return tensor


def unit(vector: Float[Tensor, "*batch d"]) -> Float[Tensor, "*batch d"]:
    # Scaling first keeps the squares of very large or very small entries in range.
    scaled = vector / vector.detach().abs().amax(-1, keepdim=True)
    return scaled / torch.linalg.vector_norm(scaled, dim=-1, keepdim=True)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False, repr=False)
class Direction:
    """A finite, non-zero vector. `layer` is where edits use it unless they name another."""

    vector: Float[Tensor, " d"]
    name: str = ""
    layer: int | None = None
    model: str | None = None
    source: Mapping[str, Any] = field(default_factory=dict)
    """How it was made, in values that JSON can hold."""

    def __post_init__(self) -> None:
        what = f"direction {self.name!r}" if self.name else "the direction"
        if not isinstance(self.name, str):
            raise InterventionError(f"a direction's name must be a string, not {self.name!r:.60}; is it the layer?")
        if not isinstance(layer := as_layers(self.layer), int | None):
            raise InterventionError(f"{what} belongs to one layer, not {self.layer!r:.60}; an edit can take several")
        object.__setattr__(self, "layer", layer)
        vector = as_floats(self.vector, what)
        if not vector.dim() or not vector.numel() or vector.numel() != vector.shape[-1]:
            raise InterventionError(f"{what} must be one vector, but has shape {list(vector.shape)}")
        if not vector.any():
            raise InterventionError(f"{what} is the zero vector, which points nowhere")
        object.__setattr__(self, "vector", vector if vector.dim() == 1 else vector.flatten())

    @classmethod
    def of(cls, value: DirectionLike) -> Direction:
        return value if isinstance(value, Direction) else cls(value)  # type: ignore[arg-type]

    @property
    def width(self) -> int:
        return len(self.vector)

    @property
    def unit(self) -> Float[Tensor, " d"]:
        return unit(self.vector)

    def random(self, seed: int = 0) -> Direction:
        """A Gaussian control of the same norm, different for each name, layer and seed."""
        noise = torch.from_numpy(self._generator("random", seed).standard_normal(self.width))
        return self._control("random", seed, unit(noise) * self.vector.detach().cpu().double().norm())

    def shuffled(self, seed: int = 0) -> Direction:
        """A control with the same coordinates in another order."""
        order = torch.from_numpy(self._generator("shuffled", seed).permutation(self.width))
        return self._control("shuffled", seed, self.vector.detach()[order])

    def _generator(self, kind: str, seed: int) -> np.random.Generator:
        # Names such as "contrast" or "vector" are shared by unrelated directions, whose sources hold a digest.
        identity = (self.name, self.source["digest"]) if "digest" in self.source else self.name or self.vector
        return np.random.default_rng(seed_from(kind, seed, identity, self.layer))

    def _control(self, kind: str, seed: int, vector: Tensor) -> Direction:
        source = {"method": kind, "seed": seed, "of": self.name}
        return replace(self, vector=vector, name=f"{kind}({self.name})", source=source)

    def __neg__(self) -> Direction:
        name = self.name and (self.name[1:] if self.name.startswith("-") else f"-{self.name}")
        return replace(self, vector=-self.vector, name=name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Direction) and digest(self) == digest(other)

    def __hash__(self) -> int:
        return hash(digest(self))

    def __repr__(self) -> str:
        return f"Direction({self.name or '#' + digest(self.vector)[:8]!r}, layer={self.layer}, width={self.width})"


DirectionLike: TypeAlias = Direction | Tensor | ArrayLike
