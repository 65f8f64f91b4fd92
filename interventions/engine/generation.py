"""`generate`: replies under different edits, greedy or sampled, whatever the checkpoint's own settings say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interventions.digest import seed_from
from interventions.engine.decoding import decode
from interventions.engine.effects import Effects, EffectsMeter
from interventions.engine.rows import Compiler, Read, Request, Requests, Row, as_requests
from interventions.engine.scoring import States
from interventions.engine.session import prepared, running
from interventions.errors import InterventionError
from interventions.models import bridge
from interventions.models.bridge import Model
from interventions.operations import Capture


@dataclass(frozen=True)
class Replies:
    texts: list[str]
    tokens: list[list[int]]
    """The new ids, with the stop token if one came."""
    finished: list[bool]
    """False where `max_new_tokens` cut the reply short."""
    ids: list[list[int]]
    """Each prompt as the model read it."""
    states: Float[Tensor, "request layer position d"] | None = None
    effects: Effects | None = None


def generate(
    model: Model,
    requests: Requests,
    *,
    max_new_tokens: int = 32,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int = 0,
    stop_tokens: Iterable[int] | None = None,
    capture: Capture | None = None,
    effects: bool = False,
    token_budget: int | None = None,
) -> Replies:
    """Greedy unless `temperature` is above zero. `stop_tokens` defaults to the model's end tokens.

    A sample depends on `seed` and the request alone, not on the batch; copies of one request get different samples.
    `capture` and `effects` cover the reply up to its last token, which the model never reads. Damage is the mean over
    the reply's steps.
    """
    if max_new_tokens < 1:
        raise InterventionError(f"max_new_tokens must be at least 1, not {max_new_tokens}")
    compiler, requests = Compiler(model), as_requests(requests)
    prompts, rows = compiler.compile(requests)
    longest = max(map(len, prompts)) + max_new_tokens - 1
    compiler.layout.check_length(longest, f"the prompt with {max_new_tokens} new tokens")
    compiler.reads(capture, prompts, [len(prompt) + max_new_tokens - 1 for prompt in prompts])
    sampler = _Sampler(temperature, top_k, top_p, _streams(seed, requests, rows) if temperature else [])
    with running(model, token_budget, decoding=True) as executor:
        stops = frozenset(end_tokens(model) if stop_tokens is None else stop_tokens)
        rows = prepared(executor, compiler, rows)
        tokens = decode(executor, rows, sampler, max_new_tokens, stops)
        finished = [reply[-1] in stops for reply in tokens]
        words = [reply[:-1] if stopped else reply for reply, stopped in zip(tokens, finished, strict=True)]
        texts = [model.tokenizer.decode(reply, skip_special_tokens=True) for reply in words]
        replies = Replies(texts, tokens, finished, [list(prompt.ids) for prompt in prompts])
        if capture is None and not effects:
            return replies

        # Attention is causal, so one pass over prompt and reply gives the states that decoding had.
        rows = [replace(row, ids=(*row.ids, *reply[:-1])) for row, reply in zip(rows, tokens, strict=True)]
        reads = compiler.reads(capture, prompts, [len(row.ids) for row in rows])
        rows = prepared(executor, compiler, [replace(row, reads=each) for row, each in zip(rows, reads, strict=True)])
        states, meter = States(reads, compiler.layout.width), None
        if effects:
            steps = (np.arange(len(prompt) - 1, len(row.ids)) for prompt, row in zip(prompts, rows, strict=True))
            meter = EffectsMeter(executor, rows, [Read(compiler.layout.last, positions) for positions in steps])
        for group in executor.run(meter.rows if meter else rows):
            states.take(group)
            if meter is not None:
                meter.take(group)
    return replace(replies, states=states.tensor, effects=meter and meter.effects())


def end_tokens(model: Model) -> set[int]:
    named = bridge.module_of(model).generation_config.eos_token_id
    return {*(named if isinstance(named, list | tuple) else [named]), model.tokenizer.eos_token_id} - {None}


def _streams(seed: int, requests: Sequence[Request], rows: Sequence[Row]) -> list[int]:
    """Requests that differ only in their edits draw the same numbers, so that their replies differ by the edit."""
    copies: Counter[object] = Counter()
    streams = []
    for request, row in zip(requests, rows, strict=True):
        key = (row.ids, request.edits)
        streams.append(seed_from(seed, np.array(row.ids), request.seed, copies[key] if request.seed is None else None))
        copies[key] += request.seed is None
    return streams


@dataclass(frozen=True)
class _Sampler:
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
