"""Small benchmarks for the tests of the core, and for the processes that they start."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from interventions import AddDirection, Capture, Direction, Edit, Marker
from introspection import Benchmark, Choice, Fitted, FreeText, Protocol, Settings, Stage, Trial, chat
from probes import LogisticReadout

CARRIERS = ("One.", "Two of them.", "Three.")


def direction(name, width=32):
    return Direction(np.random.default_rng(list(name.encode())).standard_normal(width), name, 1)


def sign_trials(concepts="abcd", carriers=CARRIERS, capture_layer=(1, 0), **options):
    """Twins pushed forwards or backwards along an axis that the concepts share."""
    for carrier, concept, sign in product(carriers, concepts, (1, -1)):
        vector = sign * (direction("shared").vector + 0.3 * direction(concept).vector)
        yield Trial(
            chat(f"{carrier} § Which way?", "Way:"),
            Choice(["Q", "K"]),
            truth="Q" if sign > 0 else "K",
            edits=AddDirection(vector, layer=1, scale="residual", at=Marker("§")),
            capture=Capture(layer=capture_layer, at=Marker("§")),
            cluster=concept,
            carrier=carrier,
            factors={"sign": sign},
            **options,
        )


def benchmark(*stages, **protocol):
    """A benchmark of fixed stages."""

    class Fixed(Benchmark):
        def protocol(self):
            return Protocol(**protocol)

        def stages(self, lab):
            for stage in stages:  # noqa: UP028
                yield stage

    return Fixed


@dataclass(frozen=True)
class Scale(Edit):
    factor: float

    def transform(self, h):
        return h * self.factor


class LongSettings(Settings):
    concepts: int = 6


class Long(Benchmark[LongSettings]):
    """Stages of several units. The second depends on the first, on lab directions and on a user's edit."""

    def protocol(self):
        return Protocol()

    def stages(self, lab):
        (bank,) = lab.directions(["ocean"], [1], center=["clock"]).values()
        names, carriers = [f"c{n}" for n in range(self.settings.concepts)], [f"{c} " * 200 for c in "xyz"]
        trials = [trial for copy in range(5) for trial in sign_trials([f"{n}{copy}" for n in names], carriers)]
        first = yield Stage("first", trials, [Fitted("logistic", LogisticReadout())], twins="sign")
        edits = [Scale(1 + (first.trials["answer"] == "Q").mean(), layer=2), AddDirection(bank["ocean"])]
        yield Stage("second", [Trial(t.prompt, t.read, truth=t.truth, edits=edits) for t in trials[:80]], scored=False)
        yield Stage("sampled", [Trial("Say", FreeText(3, temperature=1))] * 2, scored=False)
