"""What a workload is handed: one set of weights, both as the toolkit's model and as a bare Hugging Face one."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from benchmarks.speed.shapes import SHAPES, learnt_tokenizer, random_model
from interventions import Direction, load_model
from interventions.models import bridge
from interventions.models.bridge import Model
from interventions.models.layout import Layout


@dataclass(frozen=True)
class Bench:
    """The weights load when they are first used."""

    name: str
    is_shape: bool
    dtype: torch.dtype
    device: torch.device
    scale: int
    """A workload multiplies its number of requests by this."""
    texts: Sequence[str]

    @cached_property
    def tokenizer(self) -> Any:
        return learnt_tokenizer(self.texts) if self.is_shape else load_model(self.name, weights=False).tokenizer

    @cached_property
    def plain(self) -> Any:
        """nnsight has never touched its modules, so the baseline pays for no wrapper."""
        from transformers import AutoModelForCausalLM

        tokenizer = self.tokenizer
        if self.is_shape:
            return random_model(self.name, tokenizer, self.device, self.dtype).eval()
        return AutoModelForCausalLM.from_pretrained(self.name, dtype=self.dtype, device_map=self.device).eval()

    @cached_property
    def model(self) -> Model:
        same_weights = {id(weights): weights for weights in self.plain.parameters()}
        return load_model(deepcopy(self.plain, same_weights), tokenizer=self.tokenizer)

    @property
    def layout(self) -> Layout:
        return bridge.layout(self.model)

    @property
    def is_loaded(self) -> bool:
        return "plain" in vars(self)

    def directions(self, count: int, layer: int | None = None) -> list[Direction]:
        """Random ones, which cost what any others would."""
        vectors = np.random.default_rng(0).standard_normal((count, self.layout.width))
        return [Direction(torch.from_numpy(vector), f"direction {at}", layer) for at, vector in enumerate(vectors)]

    def tokens(self, *lengths: int) -> list[list[int]]:
        """Unrelated texts of these lengths, as ids."""
        generator = np.random.default_rng(lengths)
        known = SHAPES[self.name].vocabulary if self.is_shape else len(self.tokenizer)
        ordinary = np.setdiff1d(np.arange(known), self.tokenizer.all_special_ids)
        return [generator.choice(ordinary, length).tolist() for length in lengths]
