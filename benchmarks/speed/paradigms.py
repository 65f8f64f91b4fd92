"""The two paradigms' rows, on their benchmarks' own trials."""

from __future__ import annotations

from benchmarks.paradigms import texts
from benchmarks.paradigms.injected_thought import InjectedThought
from benchmarks.paradigms.localization import Localization
from benchmarks.speed.bench import Bench
from benchmarks.speed.by_hand import generating, scoring_trials
from benchmarks.speed.workload import Race, Workload
from interventions import Bank


def _injected_thought(bench: Bench) -> Race:
    layer = 2 * bench.layout.depth // 3
    bank = Bank(bench.directions(2 * bench.scale, layer))
    benchmark = InjectedThought(concepts=list(bank), questions=texts.QUESTIONS[:2], strengths=(2, 8))
    trials = benchmark.trials("naming", {layer: bank}, bench.layout.depth - 1)
    return generating(bench, [trial.request for trial in trials], benchmark.settings.reply_tokens)


def _localization(bench: Bench) -> Race:
    layer = bench.layout.depth // 16
    banks = {layer: Bank(bench.directions(4 * bench.scale, layer))}
    return scoring_trials(bench, list(Localization(passages=1).trials("which", banks)))


WORKLOADS = (
    Workload(
        "injected-thought",
        "Replies of 32 tokens: 2 concepts, 2 wordings, 2 strengths and 3 timings",
        _injected_thought,
        texts=[texts.BRIEFING, *texts.QUESTIONS],
    ),
    Workload(
        "localization",
        "Each of 10 sentences edited in turn, for 4 concepts, with the sentences' states",
        _localization,
        texts=[
            Localization().settings.which_prompt,
            *(f"Sentence {label}:" for label in "ABCDEFGHIJ"),
            *texts.SENTENCES,
        ],
    ),
)
