"""A model on this machine, answering through the engine. Its weights load only when something needs them."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from interventions import Capture, Direction, Effects, Request, collect, estimate, generate, load_model, score
from interventions.digest import seed_from
from interventions.engine.effects import touched
from interventions.engine.rows import Compiler
from interventions.models import bridge
from interventions.models.bridge import Model
from interventions.models.loading import model_name
from interventions.points import Point
from interventions.prompts import Tokens
from introspection.design.settings import Settings
from introspection.design.trials import Choice, FreeText, Trial
from introspection.errors import InputError
from introspection.protocol import TrialDetail
from introspection.subjects.base import Response, Subject
from introspection.subjects.identity import revision_in_memory, revision_of
from probes import TrialStates

_RERUNS = 4
"""How many of a batch's low-precision trials are run again alone, to measure the noise."""


class LocalSubject(Subject):
    def __init__(self, settings: Settings, loaded: Model | None = None) -> None:
        self._settings, self._loaded, self._was_given = settings, loaded, loaded is not None
        self.shape: Model = loaded if loaded is not None else self._load(weights=False)
        """The model's structure and tokenizer, which planning needs."""
        self.layout = bridge.layout(self.shape)

    def _load(self, **options: Any) -> Model:
        settings = self._settings
        options |= {"device_map": "auto"} if settings.device == "auto" else {"device": settings.device}
        return load_model(
            settings.model, dtype=settings.dtype, revision=settings.revision, adapter=settings.adapter, **options
        )

    @property
    def model(self) -> Model:
        if self._loaded is None:
            self._loaded = self._load(tokenizer=self.shape.tokenizer)
        return self._loaded

    def prepare(self) -> None:
        bridge.load_weights(self.model)

    def release(self) -> None:
        if not self._was_given and self._loaded is not None:
            self._loaded = None
            gc.collect()

    def variant(self, **settings: Any) -> LocalSubject:
        """The same model under other settings, such as `adapter=`. It loads a copy of its own, by name."""
        if self._was_given:
            raise InputError(
                "This experiment loads the model again, so give its name or folder and not a loaded model."
            )
        return type(self)(self._settings.model_copy(update=settings))

    @cached_property
    def identity(self) -> dict[str, str]:
        settings, module = self._settings, bridge.module_of(self.shape)
        if self._was_given:
            bridge.load_weights(self.shape)
            revision = revision_in_memory(bridge.module_of(self.shape))
        else:
            revision = revision_of(settings.model, "config.json", settings.revision)
        found = {"model": settings.model, "revision": revision, "dtype": str(module.dtype).removeprefix("torch.")}
        if settings.adapter is not None:
            found["adapter"] = revision_of(settings.adapter, "adapter_config.json")
        return found

    @cached_property
    def flops(self) -> tuple[float, float]:
        """To take one token through the blocks, and to unembed one state: two for each weight."""
        blocks = bridge.module_of(self.shape).get_submodule(self.layout.blocks)
        return 2.0 * sum(
            weights.numel() for weights in blocks.parameters()
        ), 2.0 * self.layout.width * self.layout.vocabulary

    def measure(self, trials: Sequence[Trial], transfer: bool) -> tuple[list[int], int]:
        compiler, lengths, states = Compiler(self.shape), [], 0
        choices = _ChoiceIds()
        for trial in trials:
            (prompt,), _ = compiler.compile([trial.request])
            compiler.placer.choose(Capture(layer=0, at=trial.damage_at).selector, prompt)
            length = len(prompt)
            if isinstance(trial.read, FreeText):
                length += trial.read.max_new_tokens - 1
            elif trial.read is not None:
                length += max(map(len, choices[trial.read, prompt.tail])) - 1
            self.layout.check_length(length, "the prompt with its answer")
            (reads,) = compiler.reads(
                trial.capture, [prompt], [length if isinstance(trial.read, FreeText) else len(prompt)]
            )
            if (
                trial.demonstrations
                and reads
                and (reads[0].pooled or len(reads[0].positions) <= len(trial.demonstrations))
            ):
                raise InputError(
                    f"{trial.capture!r} must read each of {len(trial.demonstrations)} demonstrations, then the query."
                )
            states += sum(1 if read.pooled else len(read.positions) for read in reads)
            lengths.append(length)
        if not transfer:
            self._refuse_transfer(trials)
        return lengths, states * self.layout.width * 4

    def _refuse_transfer(self, trials: Sequence[Trial]) -> None:
        for edit in {id(edit): edit for trial in trials for edit in trial.request.edits}.values():
            if not isinstance(direction := getattr(edit, "direction", None), Direction):
                continue
            at_home = direction.layer is None or edit.points(self.layout.depth) == [Point(direction.layer + 1)]
            if not at_home or direction.model not in (None, model_name(self.shape)):
                raise InputError(
                    f"{edit!r} uses a direction made for layer {direction.layer} of {direction.model}; "
                    "if that is meant, give the stage transfer=True."
                )

    def work(self, trials: Sequence[Trial]) -> dict[str, int]:
        asked = computed = 0
        for members, choices in self._batches(trials, Compiler(self.shape)):
            first = trials[members[0]]
            prompts = estimate(self.shape, [trials[at].request for at in members], choices or [0], _in_prompt(first))
            new = len(members) * (first.read.max_new_tokens - 1) if isinstance(first.read, FreeText) else 0
            asked, computed = asked + prompts.asked + new, computed + prompts.computed + new
        return {"tokens_computed": computed, "tokens_saved": asked - computed}

    def _batches(self, trials: Sequence[Trial], compiler: Compiler) -> Iterator[tuple[list[int], Any]]:
        """Trials that can go to the engine in one call, with their choices as ids."""
        choices, batches = _ChoiceIds(), defaultdict(list)
        for index, trial in enumerate(trials):
            prompt, capture = compiler.tokens(trial.prompt), trial.capture
            ids = choices[trial.read, prompt.tail] if isinstance(trial.read, Choice) else None
            count = capture and not capture.pool and len(compiler.placer.choose(capture.selector, prompt).in_prompt)
            batches[ids, ids or trial.read, capture, count, repr(trial.damage_at)].append(index)
        return ((members, key[0]) for key, members in batches.items())

    def respond(self, trials: Sequence[Trial], numbers: Sequence[int]) -> list[Response]:
        compiler, found = Compiler(self.model), {}
        pieces: dict[Tokens, list[str]] = {}
        for members, choices in self._batches(trials, compiler):
            first = trials[members[0]]
            requests = [replace(trials[at].request, seed=seed_from(self._settings.seed, numbers[at])) for at in members]
            fields, states, effects = self._ask(first, requests, choices)
            points = tuple(map(str, first.capture.points(self.layout.depth))) if first.capture else ()
            for at, (request, prompt, row) in enumerate(zip(requests, *compiler.compile(requests), strict=True)):
                if prompt not in pieces:
                    pieces[prompt] = prompt.pieces()
                own = fields[at]
                new = own.pop("new_tokens", 1)
                detail = TrialDetail(
                    tokens=pieces[prompt],
                    edited=touched(row),
                    edits=list(map(repr, request.edits)),
                    reply=own.get("reply"),
                )
                if effects is not None:
                    own |= {
                        "tokens_touched": int(effects.tokens[at]),
                        "edit_size": float(effects.relative_size[at]),
                        "damage": float(effects.damage[at]),
                    }
                if states is not None:
                    own["states"] = TrialStates(states[at].numpy(), points)
                cost = self.flops[0] * (len(prompt) + new - 1) + self.flops[1] * new
                found[members[at]] = Response(prompt.ids, detail, cost, **own)
        return [found[index] for index in range(len(trials))]

    def _ask(
        self, like: Trial, requests: list[Request], choices: Any
    ) -> tuple[list[dict[str, Any]], torch.Tensor | None, Effects | None]:
        edited = any(request.edits for request in requests)
        if isinstance(like.read, FreeText):
            sampling: dict[str, Any] = {
                "max_new_tokens": like.read.max_new_tokens,
                "temperature": like.read.temperature,
            }
            out = generate(self.model, requests, **sampling, capture=like.capture, effects=edited)
            replies = zip(out.texts, out.finished, out.tokens, strict=True)
            return [{"reply": a, "finished": b, "new_tokens": len(c)} for a, b, c in replies], out.states, out.effects
        if like.read is None and like.capture is not None and not edited:
            return [{} for _ in requests], collect(self.model, requests, like.capture), None
        scores = score(
            self.model, requests, choices or [0], capture=like.capture, effects=edited, damage_at=like.damage_at
        )
        if like.read is None:
            return [{} for _ in requests], scores.states, scores.effects
        margins = (scores.top_logprobs[:, 0] - scores.top_logprobs[:, 1]).tolist()
        answers = zip(scores.logprobs.tolist(), scores.format_ok.tolist(), margins, strict=True)
        fields = [{"logprobs": a, "format_ok": b, "top_margin": c} for a, b, c in answers]
        if bridge.module_of(self.model).dtype.itemsize < 4:
            for at in np.unique(np.linspace(0, len(requests) - 1, _RERUNS, dtype=int)):
                shift = score(self.model, requests[at], choices).logprobs[0] - scores.logprobs[at]
                fields[at]["noise"] = float(shift.max() - shift.min())
        return fields, scores.states, scores.effects


def _in_prompt(trial: Trial) -> Capture | None:
    return None if isinstance(trial.read, FreeText) else trial.capture


class _ChoiceIds(dict[tuple[Choice, Tokens], tuple[tuple[int, ...], ...]]):
    """The ids to score for a choice after a prompt's last tokens."""

    def __missing__(self, key: tuple[Choice, Tokens]) -> tuple[tuple[int, ...], ...]:
        choice, tail = key
        found = tail.continuations([choice.prefix + option for option in choice.options])
        for option, ids in zip(choice.options, found, strict=True):
            if choice.tokens == "one" and len(ids) > 1:
                raise InputError(
                    f"The label {option!r} is {len(ids)} tokens for this model; choose one that is a single token."
                )
        if choice.tokens == "first":
            found = tuple(ids[:1] for ids in found)
        for option, ids in zip(choice.options, found, strict=True):
            rivals = [other for other, theirs in zip(choice.options, found, strict=True) if theirs[: len(ids)] == ids]
            if len(rivals) > 1:
                other = next(rival for rival in rivals if rival != option)
                raise InputError(
                    f"The option {other!r} begins with the tokens scored for {option!r}; change one of them."
                )
        self[key] = found
        return found
