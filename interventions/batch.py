"""Where each prompt's tokens lie in the padded batch of a user's trace, pass by pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interventions.errors import InterventionError
from interventions.models import bridge
from interventions.models.bridge import Call, Model
from interventions.placement import Chosen
from interventions.points import Indices
from interventions.prompts import Tokens


@dataclass(eq=False)
class Batch:
    """The prompts of one invoke, and where their tokens lie in the padded batch."""

    prompts: list[Tokens]
    columns: list[Indices]
    rows: range
    all_rows: int
    width: int
    partial: bool
    """Whether the pass continues a cache, or has a mask that hides where its prompts begin."""
    caches: bool
    rope_switch: int | None

    @classmethod
    def of(cls, call: Call, model: Model) -> Batch:
        inputs = call.inputs
        ids, mask = inputs.get("input_ids", inputs.get("inputs")), inputs.get("attention_mask")
        tokenizer = None if ids is None else getattr(model, "tokenizer", None)
        if ids is None:
            ids = torch.zeros(inputs["inputs_embeds"].shape[:2], dtype=torch.long)
        all_rows, width = ids.shape
        cache = inputs.get("cache", inputs.get("past_key_values"))
        real, partial = torch.ones(all_rows, width, dtype=torch.bool), mask is not None
        if isinstance(mask, Tensor) and mask.dim() == 2:
            real, partial = mask[:, -width:].bool().cpu(), mask.shape[1] != width
        # The cache grows with each pass, so only what is beyond those passes was there before.
        partial = partial or (cache is not None and cache.get_seq_length() > width * bridge.passes_made(model))
        rows = call.rows or range(all_rows)
        columns = [np.flatnonzero(real[row].numpy()) for row in rows]
        table = ids.cpu().numpy()
        prompts = [Tokens(tuple(table[row, kept].tolist()), tokenizer) for row, kept in zip(rows, columns, strict=True)]
        found = bridge.layout(model)
        found.check_length(max(map(len, prompts)))
        if call.kind == "generate" and _setting("guidance_scale", call, model) not in (None, 1):
            raise InterventionError("edits cannot follow guidance_scale, which runs the model twice for each token")
        caches = _setting("use_cache", call, model) is not False
        switch = getattr(found.config, "original_max_position_embeddings", None)
        return cls(prompts, columns, rows, all_rows, width, bool(partial), caches, switch)

    def runs_prompt(self, step: int) -> bool:
        """Every step does without a cache, and Phi-3 drops its cache on outgrowing its original context."""
        return step == 0 or not self.caches or self.width + step - 1 == self.rope_switch

    def locate(self, states: Tensor, step: int) -> Pass:
        total = self.width + step
        # Some modules see the tokens of all rows in one flat list.
        count = states.shape[1] if states.dim() == 3 else total if self.runs_prompt(step) else 1
        if count != total and not (step and count == 1):
            raise InterventionError(
                f"step {step} ran {count} tokens of {total}: edits cannot follow chunked prefill, a prefilled cache "
                "or assisted decoding; use interventions.generate, which shares prefixes itself"
            )
        seen = states.shape[:-1].numel() // count
        if seen == len(self.rows):
            return Pass(self, step, count, 0, 1)
        # Beams and samples repeat each row, and nnsight then hands every invoke the whole batch.
        copies = seen // self.all_rows
        return Pass(self, step, count, self.rows.start * copies, copies)


def _setting(name: str, call: Call, model: Model) -> Any:
    """As `generate` resolves it: the argument, then the config given, then the checkpoint's."""
    configs = (call.inputs.get("generation_config"), getattr(bridge.module_of(model), "generation_config", None))
    values = (call.inputs.get(name), *(getattr(config, name, None) for config in configs))
    return next((value for value in values if value is not None), None)


@dataclass(frozen=True)
class Pass:
    """The tokens that one tensor holds: the last `count` columns, for `copies` of each row from `first_row` on."""

    batch: Batch
    step: int
    count: int
    first_row: int
    copies: int

    def indices(self, row: int, chosen: Chosen) -> list[Indices]:
        """For each copy of a row, where its chosen tokens lie among the flattened tokens."""
        reply = self.batch.width + np.arange(min(self.step, chosen.reply_tokens))
        columns = np.concatenate([self.batch.columns[row][chosen.in_prompt], reply])
        columns = columns - (self.batch.width + self.step - self.count)
        start = self.first_row + row * self.copies
        return [copy * self.count + columns[columns >= 0] for copy in range(start, start + self.copies)]
