"""What edits should do, written with plain torch hooks: one unpadded sequence at a time, and no cache."""

from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import torch

from tests.interventions.families import FAMILIES


class Hook(NamedTuple):
    layer: int | None
    change: Callable
    """From the chosen tokens' states and their positions to new states."""
    where: Callable = lambda position: True
    site: str = "residual"


def adding(vector, layer, where=lambda position: True, site="residual"):
    return Hook(layer, lambda h, _: h + vector.to(h), where, site)


def close(found, expected, tolerance=5e-4):
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def differ(found, expected):
    assert (found - expected).abs().max() > 0.01


class Oracle:
    def __init__(self, model, family="llama"):
        self.module, self.family = getattr(model, "_module", model), FAMILIES[family]
        self.blocks = self.module.get_submodule(self.family.blocks)

    def run(self, ids, hooks=()):
        """Log-probabilities `[token, vocab]`, and the states after the edits by (layer, site)."""
        states = {}
        with self._hooked(hooks, states):
            inputs = torch.tensor([list(ids)], device=self.module.device)
            logits = self.module(input_ids=inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
        return logits[0].float().log_softmax(-1).cpu(), states

    @torch.no_grad()
    def next_token(self, ids, hooks=()):
        return self.run(ids, hooks)[0][-1]

    @torch.no_grad()
    def states(self, ids, hooks, places, positions):
        states = self.run(ids, hooks)[1]
        return torch.stack([states[place][list(positions)] for place in places]).float().cpu()

    @torch.no_grad()
    def score(self, ids, hooks, choices):
        """By the chain rule, with a pass for each token."""
        first = self.next_token(ids, hooks)

        def later(choice):
            return sum(self.next_token([*ids, *choice[:at]], hooks)[choice[at]] for at in range(1, len(choice)))

        return torch.stack([first[choice[0]] + later(choice) for choice in choices])

    def generate(self, ids, hooks, steps, stops=()):
        """Greedy tokens, and the log-probabilities of each step."""
        reply, logprobs = [], []
        while len(reply) < steps and not (reply and reply[-1] in stops):
            logprobs.append(self.next_token([*ids, *reply], hooks))
            reply.append(int(logprobs[-1].argmax()))
        return reply, torch.stack(logprobs)

    @contextmanager
    def _hooked(self, hooks, states):
        def edit(layer, site, tensor):
            scale = getattr(self.module.config, "residual_multiplier", 1) if site in ("attention", "mlp") else 1
            h = tensor.reshape(-1, tensor.shape[-1]) * scale
            for hook in hooks:
                if (hook.layer, hook.site) == (layer, site):
                    positions = [position for position in range(len(h)) if hook.where(position)]
                    if positions:
                        h = h.clone()
                        h[positions] = hook.change(h[positions].float(), positions).to(h.dtype)
            states[layer, site] = h
            return (h / scale).reshape(tensor.shape)

        def after(layer, site, _module, _args, output):
            if isinstance(output, tuple | list):
                return (edit(layer, site, output[0]), *output[1:])
            return edit(layer, site, output)

        def before(_module, args):
            return (edit(None, "embedding", args[0]), *args[1:])

        with ExitStack() as stack:
            stack.enter_context(self.blocks[0].register_forward_pre_hook(before))
            for layer, block in enumerate(self.blocks):
                parts = {"residual": block}
                if self.family.mlp:
                    inside = dict(block.named_modules())
                    parts["attention"] = next(inside[name] for name in self.family.attention if name in inside)
                    parts["mlp"] = inside[self.family.mlp]
                for site, part in parts.items():
                    stack.enter_context(part.register_forward_hook(partial(after, layer, site)))
            yield
