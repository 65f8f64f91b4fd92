"""What the extractors share: mean states of groups of prompts, and the direction from one mean to another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from interventions.directions.bank import Bank
from interventions.directions.direction import Direction
from interventions.engine.rows import Request
from interventions.engine.scoring import collect
from interventions.errors import InterventionError
from interventions.models import bridge
from interventions.models.bridge import Model
from interventions.models.loading import model_name
from interventions.operations import Capture
from interventions.points import Layers, as_layers, points
from interventions.selectors import At

Ids = tuple[int, ...]

_VALUES_AT_ONCE = 2**24
_FLOAT32_NOISE = 1e-5


@dataclass(frozen=True)
class Reader:
    """Reads the residual stream of one model at some layers, which are counted from 0."""

    model: Model
    layers: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, layers: Layers) -> Reader:
        found = points(as_layers(layers), "residual", bridge.layout(model).depth)
        if not found:
            raise InterventionError("a direction needs a layer")
        return cls(model, tuple(point.block - 1 for point in found))

    def means(self, groups: Sequence[Sequence[Ids]], at: At = -1) -> Float[Tensor, "group layer d"]:
        """In float64. A prompt is run once however many groups hold it, so equal groups have equal means."""
        owners: dict[Ids, list[int]] = {}
        for group, prompts in enumerate(groups):
            for ids in prompts:
                owners.setdefault(ids, []).append(group)
        sums = torch.zeros(len(groups), len(self.layers), bridge.layout(self.model).width, dtype=torch.float64)
        capture = Capture(layer=self.layers, at=at, pool="mean")
        # Sorting keeps prompts with a common start in one call, where the engine computes it once.
        prompts, step = sorted(owners), max(1, _VALUES_AT_ONCE // sums[0].numel())
        for start in range(0, len(prompts), step):
            some = prompts[start : start + step]
            states = collect(self.model, [Request(list(ids)) for ids in some], capture)
            for ids, state in zip(some, rearrange(states, "prompt layer 1 d -> prompt layer d"), strict=True):
                for group in owners[ids]:
                    sums[group] += state
        if not sums.isfinite().all():
            raise InterventionError("the model's states are not finite; load it in float32 or bfloat16")
        return sums / rearrange(torch.tensor([len(group) for group in groups]), "group -> group 1 1")

    def directions(
        self,
        name: str,
        target: Float[Tensor, "layer d"],
        baseline: Float[Tensor, "layer d"],
        source: Mapping[str, Any],
        baseline_name: str,
    ) -> list[Direction]:
        """`target - baseline` at each layer, unless that is no more than the rounding of the states."""
        module = bridge.module_of(self.model)
        noise = max(_FLOAT32_NOISE, torch.finfo(module.dtype).eps / 2)
        source = {**source, "model_type": module.config.model_type, "dtype": str(module.dtype).removeprefix("torch.")}
        found = []
        for layer, ours, theirs in zip(self.layers, target, baseline, strict=True):
            if (ours - theirs).norm() <= noise * ours.norm():
                raise InterventionError(
                    f"{name!r} has no direction at layer {layer}: its states equal those of {baseline_name}, "
                    "to within rounding"
                )
            found.append(Direction(ours - theirs, name, layer, model_name(self.model) or None, source))
        return found


def banks_by_layer(found: Sequence[Sequence[Direction]]) -> dict[int, Bank]:
    """From each name's directions at every layer."""
    return {int(some[0].layer or 0): Bank(some) for some in zip(*found, strict=True)}


def one_layer(layer: int) -> int:
    if not isinstance(found := as_layers(layer), int):
        raise InterventionError(f"layer={layer!r} must be one integer; the function ending in _by_layer takes several")
    return found
