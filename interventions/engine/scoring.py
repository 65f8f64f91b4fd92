"""`score`, `collect` and `lens`: everything that takes one pass over a prompt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interventions.directions.direction import as_floats
from interventions.engine.effects import Effects, EffectsMeter
from interventions.engine.executor import Budget, Executor, Result
from interventions.engine.rows import Compiler, Read, Requests, Row, as_requests
from interventions.engine.selfcheck import from_config
from interventions.engine.session import prepared, running
from interventions.errors import InterventionError
from interventions.models.bridge import Model
from interventions.operations import Capture
from interventions.prompts import Choice, Tokens
from interventions.selectors import At, as_selector

_TOP = 5
Continuations = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Scores:
    logprobs: Float[Tensor, "request choice"]
    """Under the whole-vocabulary softmax, summed over a choice's tokens."""
    top_tokens: Int[Tensor, "request 5"]
    """The likeliest next tokens of the whole vocabulary, in order."""
    top_logprobs: Float[Tensor, "request 5"]
    ids: list[list[int]]
    """Each prompt as the model read it."""
    choice_ids: list[Continuations]
    states: Float[Tensor, "request layer position d"] | None = None
    effects: Effects | None = None

    @property
    def label_mass(self) -> Float[Tensor, " request"]:
        return self.logprobs.exp().sum(-1)

    @property
    def format_ok(self) -> Bool[Tensor, " request"]:
        """Whether the likeliest token of all begins a choice."""
        pairs = zip(self.top_tokens[:, 0].tolist(), self.choice_ids, strict=True)
        return torch.tensor([any(ids[0] == top for ids in choices) for top, choices in pairs])


class Work(NamedTuple):
    """In tokens through the whole model."""

    asked: int
    computed: int


class States:
    """Gathers a capture's reads into one tensor. They are the first reads of the first `count` rows."""

    def __init__(self, reads: Sequence[Sequence[Read]], width: int) -> None:
        first = reads[0]
        positions = 0 if not first else 1 if first[0].pooled else len(first[0].positions)
        self._all = torch.empty(len(reads), len(first), positions, width)

    def take(self, results: Sequence[Result]) -> None:
        for row, states, _ in results if self._all.numel() else ():
            if row < len(self._all):
                self._all[row] = torch.stack(states[: self._all.shape[1]])

    @property
    def tensor(self) -> Tensor | None:
        return self._all if self._all.numel() else None


def collect(
    model: Model, requests: Requests, capture: Capture, *, token_budget: int | None = None
) -> Float[Tensor, "request layer position d"]:
    """States after the edits, in float32 on the CPU. No block or token past the last one read is run."""
    compiler = Compiler(model)
    prompts, rows = compiler.compile(as_requests(requests))
    reads = compiler.reads(capture or "nothing", prompts, [len(prompt) for prompt in prompts])  # type: ignore[arg-type]
    states = States(reads, compiler.layout.width)
    rows = [replace(row, reads=each) for row, each in zip(rows, reads, strict=True)]
    with running(model, token_budget) as executor:
        for group in executor.run(prepared(executor, compiler, rows)):
            states.take(group)
    return torch.as_tensor(states.tensor)


def score(
    model: Model,
    requests: Requests,
    choices: Sequence[Choice],
    *,
    capture: Capture | None = None,
    effects: bool = False,
    damage_at: At = -1,
    token_budget: int | None = None,
) -> Scores:
    """The log-probability of each choice after each prompt, and the states of that very pass.

    `effects=True` also measures what the edits did to the prompt, with damage averaged over the tokens `damage_at`.
    `token_budget` caps the tokens in one pass; by default it suits the device.
    """
    job = _Scoring(model, requests, choices, capture)
    states, count = States(job.captured, job.compiler.layout.width), len(job.prompts)
    top = min(_TOP, job.compiler.layout.vocabulary)
    logprobs, top_logprobs = torch.zeros(count, len(choices)), torch.empty(count, top)
    top_tokens = torch.empty(count, top, dtype=torch.long)
    damage_reads = job.damage_reads(damage_at) if effects else None
    with running(model, token_budget) as executor:
        rows, meter = job.with_long_choices(prepared(executor, job.compiler, job.rows)), None
        if damage_reads is not None:
            meter = EffectsMeter(executor, rows[:count], damage_reads)
            rows[:count] = meter.rows
        for group in executor.run(rows):
            states.take(group)
            if meter is not None:
                meter.take(group)
            answers = [answer for result in group for answer in job.answers(result)]
            for start in range(0, len(answers), executor.head_rows):
                batch = answers[start : start + executor.head_rows]
                next_token = executor.logprobs(torch.stack([answer.state for answer in batch]))
                picks = [(at, each.request, *pick) for at, each in enumerate(batch) for pick in each.picks]
                at, request, choice, token = torch.tensor(picks, dtype=torch.long).reshape(-1, 4).T
                logprobs.index_put_((request, choice), next_token[at, token].float().cpu(), accumulate=True)
                firsts = {at: answer.request for at, answer in enumerate(batch) if answer.is_first}
                best, owners = next_token[list(firsts)].topk(top), list(firsts.values())
                top_logprobs[owners], top_tokens[owners] = best.values.float().cpu(), best.indices.cpu()
    ids = [list(prompt.ids) for prompt in job.prompts]
    return Scores(logprobs, top_tokens, top_logprobs, ids, job.choices, states.tensor, meter and meter.effects())


def estimate(
    model: Model, requests: Requests, choices: Sequence[Choice] = (0,), capture: Capture | None = None
) -> Work:
    """What `score` would compute, and what plain batches would. It raises what `score` would, and needs no weights."""
    job = _Scoring(model, requests, choices, capture)
    # Calibration changes an edit's size, and not which requests can share it.
    placer, layout = job.compiler.placer, job.compiler.layout
    rows = job.with_long_choices([replace(row, placements=placer.shared(row.placements)) for row in job.rows])
    executor = Executor(model, from_config(layout), Budget.of(model))
    return Work(sum(len(row.ids) for row in rows), round(executor.work(rows) / layout.depth))


def lens(model: Model, states: Float[Tensor, "*batch d"], tokens: Sequence[int]) -> Float[Tensor, "*batch token"]:
    """The logit lens: the log-probabilities of these tokens, were each state to leave the last block."""
    compiler, states = Compiler(model), as_floats(states, "the states")
    compiler.check_ids(tokens)
    if states.shape[-1:] != (compiler.layout.width,):
        raise InterventionError(f"states of shape {list(states.shape)} do not end in width {compiler.layout.width}")
    with running(model, None) as executor:
        batches = states.reshape(-1, states.shape[-1]).split(executor.head_rows)
        found = [executor.logprobs(batch)[:, list(tokens)].float().cpu() for batch in batches]
    return torch.cat(found).reshape(*states.shape[:-1], len(tokens))


class _Answer(NamedTuple):
    """A final state, and the (choice, token) pairs whose probabilities it gives."""

    request: int
    state: Tensor
    picks: list[tuple[int, int]]
    is_first: bool


class _Scoring:
    """Each request is a row. A choice of several tokens adds a row that runs on through all but its last."""

    def __init__(self, model: Model, requests: Requests, choices: Sequence[Choice], capture: Capture | None) -> None:
        if isinstance(choices, str) or not len(choices):
            raise InterventionError(f"choices must be a list of strings or token ids, not {choices!r}")
        self.compiler = compiler = Compiler(model)
        self.prompts, rows = compiler.compile(as_requests(requests))

        @cache
        def after(tail: Tokens) -> Continuations:
            found = tail.continuations(choices)
            compiler.check_ids(token for ids in found for token in ids)
            return found

        self.choices = [after(prompt.tail) for prompt in self.prompts]
        for prompt, options in zip(self.prompts, self.choices, strict=True):
            compiler.layout.check_length(len(prompt) + max(map(len, options)) - 1, "the prompt with its longest choice")
        self.captured = compiler.reads(capture, self.prompts, [len(prompt) for prompt in self.prompts])
        self.rows = [
            replace(row, reads=(*reads, Read(compiler.layout.last, np.array([len(row.ids) - 1]))))
            for row, reads in zip(rows, self.captured, strict=True)
        ]
        self._long = [
            (request, choice)
            for request, options in enumerate(self.choices)
            for choice, ids in enumerate(options)
            if len(ids) > 1
        ]

    def damage_reads(self, at: At) -> list[Read]:
        selector = as_selector(at)
        chosen = [self.compiler.placer.choose(selector, prompt).in_prompt for prompt in self.prompts]
        if not all(map(len, chosen)):
            raise InterventionError(f"damage_at={at!r} selects no token of the prompt")
        return [Read(self.compiler.layout.last, positions) for positions in chosen]

    def with_long_choices(self, rows: Sequence[Row]) -> list[Row]:
        longer = []
        for request, choice in self._long:
            row = rows[request]
            ids = row.ids + self.choices[request][choice][:-1]
            longer.append(
                Row(ids, row.placements, (Read(self.compiler.layout.last, np.arange(len(row.ids), len(ids))),))
            )
        return [*rows, *longer]

    def answers(self, result: Result) -> list[_Answer]:
        if (request := result.row) < len(self.prompts):
            firsts = [(choice, ids[0]) for choice, ids in enumerate(self.choices[request])]
            return [_Answer(request, result.states[len(self.captured[request])][0], firsts, True)]
        request, choice = self._long[result.row - len(self.prompts)]
        later = zip(result.states[0], self.choices[request][choice][1:], strict=True)
        return [_Answer(request, state, [(choice, token)], False) for state, token in later]
