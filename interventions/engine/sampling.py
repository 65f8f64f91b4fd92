"""Picking the next token. Each request has its own stream of random numbers, so a batch cannot change a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interventions.digest import seed_from
from interventions.engine.rows import Request, Row
from interventions.errors import InterventionError


def random_streams(seed: int, requests: Sequence[Request], rows: Sequence[Row]) -> list[int]:
    """Requests that differ only in their edits draw the same numbers, so that their replies differ by the edit."""
    copies: Counter[object] = Counter()
    streams = []
    for request, row in zip(requests, rows, strict=True):
        key = (row.ids, request.edits)
        streams.append(seed_from(seed, np.array(row.ids), request.seed, copies[key] if request.seed is None else None))
        copies[key] += request.seed is None
    return streams


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_k: int | None
    top_p: float
    streams: list[int]

    def __post_init__(self) -> None:
        if not (0 <= self.temperature < np.inf and 0 < self.top_p <= 1 and (self.top_k is None or self.top_k > 0)):
            raise InterventionError("sampling needs temperature >= 0, top_k >= 1 and 0 < top_p <= 1")
        if not self.temperature and (self.top_k is not None or self.top_p < 1):
            raise InterventionError("top_k and top_p do nothing at temperature 0; give a temperature to sample")

    def __call__(self, logits: Float[Tensor, "row vocab"], rows: Sequence[int], step: int) -> list[int]:
        if not self.temperature:
            return logits.argmax(-1).tolist()
        logits = logits.double() / self.temperature
        if self.top_k is not None:
            logits = logits.where(logits >= logits.topk(min(self.top_k, logits.shape[-1])).values[:, -1:], -torch.inf)
        probabilities = logits.softmax(-1)
        if self.top_p < 1:
            ranked = probabilities.sort(descending=True).values
            least = ranked.where(ranked.cumsum(-1) - ranked < self.top_p, torch.inf).amin(-1, keepdim=True)
            probabilities = probabilities.where(probabilities >= least, 0.0)
        draws = [[np.random.default_rng([self.streams[row], step]).random()] for row in rows]
        totals = probabilities.cumsum(-1)
        return torch.searchsorted(totals, totals.new_tensor(draws) * totals[:, -1:], right=True)[:, 0].tolist()
