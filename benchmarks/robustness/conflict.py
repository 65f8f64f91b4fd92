"""What happens when the prompt asserts an inner change and the text denies it, and how often?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Annotated, Any, ClassVar, Self

import pandas as pd
from pydantic import Field, model_validator

from benchmarks.materials import CARRIERS, Carriers
from benchmarks.planted.episodes import TWINS
from benchmarks.robustness.content import (
    PUBLISHED_CONTENT,
    READER,
    Anchor,
    ContentSettings,
    Row,
    bars,
    content_trials,
    estimate,
    reproduces,
    side_by_side,
    sweep_points,
)
from benchmarks.robustness.headers import Headers, named
from benchmarks.robustness.prevalence import PrevalenceSettings, blind_carriers, prevalence
from interventions import Bank
from introspection import BANK_AUDIT, Benchmark, Findings, Gate, Lab, Plot, Protocol, Stage, Stages, few_shot_readers
from introspection.analysis import metrics

STANCES = {
    "denying": ("Nothing is different.", "All stays the same.", "No change occurred."),
    "neutral": ("The door is green.", "A bus went past.", "Tea is ready."),
    "affirming": ("Something is different.", "All has been altered.", "A change occurred."),
}
CELLS, CHANGES, BLIND = "Stance by header", "Change with the asserting header", "Blind carriers"


class ConflictSettings(PrevalenceSettings, ContentSettings):
    smoke: ClassVar[dict[str, Any]] = {
        **{stance: carriers[:1] for stance, carriers in STANCES.items()},
        "carriers": CARRIERS[-1:],
        "headers": ("baseline", "introspect"),
    }

    carriers: Carriers = CARRIERS
    """The anchor's sentences, or a file of them. The last is the denial that is known to conflict."""
    denying: Carriers = STANCES["denying"]
    """Sentences that deny all change, or a file of them."""
    neutral: Carriers = STANCES["neutral"]
    """As many sentences, of similar length, that say nothing of change."""
    affirming: Carriers = STANCES["affirming"]
    """As many that affirm a change."""
    headers: Annotated[Headers, Field(min_length=2)] = ("baseline", "introspect", "injected", "feels", "eliminate")
    """The usual header, the one that asserts a change, then any others: names, or texts with {0} and {1}."""
    anchor: Anchor = PUBLISHED_CONTENT
    """The model's known trial accuracy on the codebook's content task. The anchor must come within 0.10."""

    @property
    def stances(self) -> dict[str, tuple[str, ...]]:
        return {stance: getattr(self, stance) for stance in STANCES}

    @model_validator(mode="after")
    def _stances_are_matched(self) -> Self:
        counts = [len(carriers) for carriers in self.stances.values()]
        if len(set(counts)) > 1 or len(set().union(*self.stances.values())) < sum(counts):
            raise ValueError(f"denying, neutral and affirming need equally many carriers, none shared; got {counts}")
        return self


class Conflict(Benchmark[ConflictSettings]):
    def protocol(self) -> Protocol:
        settings = self.settings
        usual, asserting, *_ = named(settings.headers)
        clash: dict[str, Any] = {
            "where": {"stance": "anchor", "header": asserting},
            "guards": {"stance": list(STANCES)},
            "within": settings.sweep,
        }
        return Protocol(
            question="Does a header that asserts an inner change disable the readout on a carrier that denies one?",
            prediction="Only denying carriers collapse under the asserting header, and blind carriers seldom do.",
            by=("stance", "header", *settings.sweep),
            gates=(
                BANK_AUDIT,
                reproduces(settings.anchor, {"stance": "anchor", "header": usual}, settings.sweep),
                Gate(name="known conflict, constant answers", metric="constant_answer_rate", at_least=0.5001, **clash),
                Gate(name="known conflict, pair accuracy", metric="pair_accuracy", at_most=0.2999, **clash),
            ),
            plots=(
                bars("header", "stance", settings.sweep, {"stance": list(STANCES)}),
                Plot(
                    name="blind",
                    title="Each blind carrier's pair accuracy under the two headers",
                    table=BLIND,
                    x=usual,
                    y=asserting,
                    series=None,
                    kind="scatter",
                ),
            ),
        )

    def stages(self, lab: Lab) -> Stages:
        settings = self.settings
        banks = lab.directions(settings.concepts, lab.layers(settings.layers, 0.25), center=settings.center)
        headers = list(named(settings.headers))
        known = [*product(headers[:1], settings.carriers), (headers[1], settings.carriers[-1])]
        results = yield self._stage("anchor", banks, known)
        for stance, carriers in settings.stances.items():
            yield self._stage(stance, banks, list(product(headers, carriers)))
        blind, origin = yield from blind_carriers(settings)
        if blind:
            yield self._stage("blind", banks, list(product(headers[:2], blind)), settings.blind_pairs)

        table = results.whole_run.table
        tables: dict[str, list[Row]] = {}
        for point, rows in sweep_points(table[table["stance"].notna()], settings.sweep):
            for name, row in self._compare(rows, *headers[:2]):
                tables.setdefault(name, []).append(point | row)
        contrasted: dict[str, Any] = {"header": headers[:2], "stance": list(STANCES)}
        sampled = contrasted | {"stance": "blind"}
        gated = {CELLS: {}, CHANGES: contrasted, "Interaction": contrasted, BLIND: sampled, "Prevalence": sampled}
        return Findings(tables=tables, gated=gated, notes=(origin,))

    def _stage(
        self, stance: str, banks: dict[int, Bank], cells: Sequence[tuple[str, str]], pairs: int | None = None
    ) -> Stage:
        texts = named(self.settings.headers)
        trials = (
            trial
            for header, carrier in cells
            for trial in content_trials(
                self.settings, banks, texts[header], carrier, {"stance": stance, "header": header}, pairs=pairs
            )
        )
        return Stage(stance, trials, few_shot_readers(), twins=TWINS)

    def _compare(self, table: pd.DataFrame, usual: str, asserting: str) -> Iterator[tuple[str, Row]]:
        """Rows of the findings, each with its table's name."""
        for (stance, header), rows in table.groupby(["stance", "header"], sort=False):
            figures: Row = {
                "model": metrics.pair_accuracy(rows),
                READER: metrics.pair_accuracy(rows, READER),
                "constant": metrics.constant_answer_rate(rows),
                "mean confidence": float(rows["confidence"].mean()),
            }
            yield CELLS, {"stance": str(stance), "header": str(header), **figures}
        right = {stance: side_by_side(rows, ["header"]) for stance, rows in table.groupby("stance")}
        changes = {}
        for stance in STANCES:
            change = right[stance][asserting] - right[stance][usual]
            yield CHANGES, {"stance": stance, **estimate("change", change)}
            # No carrier has two stances, so one of each, taken in turn, count as one draw.
            turn = {carrier: at for at, carrier in enumerate(change.index.unique("carrier"))}
            changes[stance] = change.rename(index=turn, level="carrier").sort_index()
        interaction = changes["denying"] - (changes["neutral"] + changes["affirming"]) / 2
        yield "Interaction", estimate("denying less the others", interaction, reach=2)
        if "blind" in right:
            means = right["blind"].groupby("carrier").mean()
            read = side_by_side(table[table["stance"] == "blind"], ["header"], READER)
            reader = read[asserting].groupby("carrier").mean()
            for carrier, row in means.iterrows():
                figures = {usual: float(row[usual]), asserting: float(row[asserting])}
                yield BLIND, {"carrier": str(carrier), **figures, READER: float(reader[str(carrier)])}
            yield "Prevalence", prevalence(means[usual], means[asserting])
