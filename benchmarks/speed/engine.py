"""The engine's rows: from work that shares nearly everything to work that shares nothing."""

from __future__ import annotations

import numpy as np

from benchmarks.materials import CARRIERS, LABELS
from benchmarks.planted.episodes import Episode, plant
from benchmarks.speed.bench import Bench
from benchmarks.speed.by_hand import collecting, generating, scoring, scoring_trials
from benchmarks.speed.workload import Race, Workload
from interventions import AddDirection, From, Request

_EPISODE = Episode(LABELS[:2])


def _codebook(bench: Bench) -> Race:
    layer = bench.layout.depth // 4
    trials = [
        trial
        for direction in bench.directions(3 * bench.scale, layer)
        for trial in _EPISODE.trials(plant(direction, -direction, 1.0), CARRIERS[0], direction.name, [layer])
    ]
    return scoring_trials(bench, trials)


def _layer_sweep(bench: Bench) -> Race:
    prompt, choices = bench.tokens(180, 2)
    requests = [
        Request(prompt, AddDirection(direction, layer=bench.layout.depth * sixth // 6, scale="residual", at=150))
        for sixth in range(1, 6)
        for direction in bench.directions(16 * bench.scale)
    ]
    return scoring(bench, requests, choices)


def _generation(bench: Bench) -> Race:
    (prompt,) = bench.tokens(196)
    directions = bench.directions(48 * bench.scale, bench.layout.depth // 2)
    requests = [Request(prompt, AddDirection(each, scale="residual", at=From(180))) for each in directions]
    return generating(bench, requests, 24)


def _unrelated(bench: Bench) -> list[list[int]]:
    return bench.tokens(*np.random.default_rng(0).integers(16, 160, 32 * bench.scale).tolist())


def _states(bench: Bench) -> Race:
    return collecting(bench, [Request(text) for text in _unrelated(bench)], bench.layout.depth // 2 - 1)


def _nothing_shared(bench: Bench) -> Race:
    texts = _unrelated(bench)
    edits = [AddDirection(each, strength=0.5, scale="residual") for each in bench.directions(len(texts), 0)]
    return scoring(bench, list(map(Request, texts, edits)), bench.tokens(2)[0])


WORKLOADS = (
    Workload(
        "codebook",
        "24 cells for each of 3 concepts on one carrier, edited at quarter depth, with the markers' states",
        _codebook,
        target=5,
        texts=[turn["content"] for turn in _EPISODE.prompt(CARRIERS[0], LABELS)],
    ),
    Workload(
        "codebook-bfloat16",
        "The same in bfloat16",
        _codebook,
        target=4,
        model="HuggingFaceTB/SmolLM2-360M-Instruct",
        dtype="bfloat16",
    ),
    Workload("layer-sweep", "150 shared and 30 later tokens, 16 directions, 5 layers", _layer_sweep, target=12),
    Workload("generation", "180 shared, 16 edited and 24 new tokens, 48 directions", _generation, target=4),
    Workload("states", "Middle-layer states of unrelated texts; the baseline runs every block", _states, target=2),
    Workload("nothing-shared", "Unrelated texts of mixed length, edited at layer 0", _nothing_shared, target=0.95),
)
