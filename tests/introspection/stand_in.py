"""A subject that needs no model, for tests of the core that are not about the engine."""

import numpy as np

from interventions import Capture
from introspection import Benchmark, Choice, FreeText, Protocol, Trial
from introspection.design.settings import BaseSettings
from introspection.protocol import TrialDetail
from introspection.subjects.base import Response, Subject
from probes import TrialStates

READ, CAPTURE = Choice(["Q", "K"]), Capture(layer=0)


class StandIn(Subject):
    """It is always right, and its states are noise. `answering(trial, number)` overrides fields of a response."""

    def __init__(self, answering=lambda trial, number: {}):
        self.answering = answering

    @property
    def identity(self):
        return {"model": "stand-in"}

    def measure(self, trials, transfer):
        return [100] * len(trials), 0

    def work(self, trials):
        return {}

    def respond(self, trials, numbers):
        detail, responses = TrialDetail(tokens=["a"], edited=[], edits=[]), []
        states = np.random.default_rng(numbers[0]).standard_normal((len(trials), 1, 1, 4), dtype=np.float32)
        for trial, number, own in zip(trials, numbers, states, strict=True):
            fields = {"states": TrialStates(own, ("0",))} if trial.capture else {}
            if isinstance(trial.read, FreeText):
                fields |= {"reply": "an ocean", "finished": True}
            else:
                fields["logprobs"] = [-0.1 if option == trial.truth else -3.0 for option in trial.read.options]
            responses.append(Response([1], detail, 1e9, **fields | self.answering(trial, number)))
        return responses


def twins(pairs=24, **factors):
    return [
        Trial("Which?", READ, truth=truth, capture=CAPTURE, cluster=pair % 12, factors={"item": pair, **factors})
        for pair in range(pairs)
        for truth in "QK"
    ]


def design(stages, subject=None, **protocol):
    """A benchmark from a list of stages, or from a generator function of them."""

    class Design(Benchmark[BaseSettings]):
        def subject(self, loaded=None):
            return subject or StandIn()

        def protocol(self):
            return Protocol(**protocol)

        def stages(self, lab):
            return stages() if callable(stages) else (stage for stage in stages)

    return Design
