"""`generate`: replies under different edits, greedy or sampled, whatever the checkpoint's own settings say."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float
from torch import Tensor

from interventions.engine.decoding import decode
from interventions.engine.effects import Effects, EffectsMeter
from interventions.engine.results import States
from interventions.engine.rows import Compiler, Read, Requests, as_requests
from interventions.engine.sampling import Sampler, random_streams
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
    sampler = Sampler(temperature, top_k, top_p, random_streams(seed, requests, rows) if temperature else [])
    with running(model, token_budget, decoding=True) as executor:
        stops = frozenset(end_tokens(model) if stop_tokens is None else compiler.check_ids(stop_tokens))
        rows = prepared(executor, compiler, rows)
        tokens = decode(executor, rows, sampler, max_new_tokens, stops)
        finished = [reply[-1] in stops for reply in tokens]
        words = [reply[:-1] if stopped else reply for reply, stopped in zip(tokens, finished, strict=True)]
        as_text = partial(model.tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        texts = [as_text(reply) for reply in words]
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
    return replace(replies, states=states.tensor, effects=meter.effects() if meter else None)


def end_tokens(model: Model) -> set[int]:
    named = bridge.module_of(model).generation_config.eos_token_id
    return {*(named if isinstance(named, list | tuple) else [named]), model.tokenizer.eos_token_id} - {None}
