"""Puts a fresh LoRA adapter on a model for a while, and leaves the model as it was."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from interventions.digest import seed_from
from interventions.extras import require
from introspection.errors import InputError
from introspection.training.recipe import Recipe

_LEVELS = 1 << 16


class _Dropout(nn.Dropout):
    """Cuts four 16-bit draws from each random number. On a CPU, torch's own takes a fifth of a training step."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p or not input.is_cpu:
            return super().forward(input)
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        bits = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(torch.iinfo(torch.int64).min, None)
        kept = bits.view(torch.int16)[: input.numel()].view(input.shape) >= dropped - _LEVELS // 2
        return input * kept.to(input.dtype).mul_(_LEVELS / (_LEVELS - dropped))


def inject(module: Any, recipe: Recipe) -> Any:
    """The PEFT model around `module`, which gains the adapter in place. Only the adapter has gradients and dropout."""
    peft = require("peft", "train")
    if getattr(module, "peft_config", None):
        raise InputError("This model already has an adapter; train from the model without it.")
    config = peft.LoraConfig(
        r=recipe.rank,
        lora_alpha=recipe.alpha,
        lora_dropout=recipe.dropout,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
    )
    wrapped = peft.get_peft_model(module, config).eval()
    for part in list(wrapped.modules()):
        if hasattr(part, "lora_dropout") and recipe.dropout:
            part.lora_dropout[wrapped.active_adapter] = _Dropout(recipe.dropout)
    return wrapped


@contextmanager
def adapted(module: Any, recipe: Recipe) -> Iterator[Any]:
    """The same from the recipe's seed, for a while. The caller's random state is put back too."""
    learning = [(weights, weights.requires_grad) for weights in module.parameters()]
    modes = [(part, part.training) for part in module.modules()]
    with torch.random.fork_rng():
        torch.manual_seed(seed_from("adapter", recipe.seed))
        wrapped = inject(module, recipe)
        try:
            yield wrapped
        finally:
            wrapped.unload()
            for weights, was_learning in learning:
                weights.requires_grad_(was_learning)
            for part, was_training in modes:
                part.training = was_training


def learned(wrapped: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weights for name, weights in wrapped.named_parameters() if weights.requires_grad}


def weights_digest(module: nn.Module) -> str:
    """SHA-256 over every byte of every weight."""
    hasher = hashlib.sha256()
    for name, weights in module.named_parameters():
        if weights.is_meta:
            raise InputError("Training needs the whole model in memory, but some of its weights are offloaded.")
        hasher.update(name.encode())
        hasher.update(weights.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()
