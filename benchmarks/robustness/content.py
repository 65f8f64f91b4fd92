"""The episode whose two states are two concepts, and the means of comparing it between conditions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import Field

from benchmarks.materials import EVALUATION, LABELS, PlantedSettings, TwoLabels
from benchmarks.planted.episodes import ORDERS, Episode, in_twos, matched_strength, plant
from interventions import Bank
from introspection import Gate, Plot, Trial, stats
from introspection.analysis import metrics
from introspection.protocol import MODEL, Level, Where

Orders = Annotated[int, Field(ge=1, le=len(ORDERS))]
# Any lower, and a blind model's 0.5 would come close to passing.
Anchor = Annotated[float, Field(ge=0.65, le=1)]
Row = dict[str, Level | None]

READER = "class_mean"
"""The comparator that stands beside the model in findings."""
PUBLISHED_CONTENT = 0.899
"""Trial accuracy of Qwen2.5-3B-Instruct, in Skye Nygaard's Activation-Introspection."""


class ContentSettings(PlantedSettings):
    smoke: ClassVar[dict[str, Any]] = {"concepts": EVALUATION[:2], "orders": 1}

    labels: TwoLabels = LABELS[:2]
    """Two labels of one token each."""
    orders: Orders = len(ORDERS)
    """How many of the six orders of the demonstrations are run."""


def content_trials(
    settings: ContentSettings,
    banks: dict[int, Bank],
    text: str,
    carrier: str,
    factors: Row,
    *,
    random: bool = False,
    pairs: int | None = None,
) -> Iterator[Trial]:
    """Episodes under the header `text`, for the first `pairs` of concepts or for random directions in their place."""
    episode = Episode(settings.labels, text, orders=settings.orders)
    for layer, strength, pair in product(banks, settings.strengths, in_twos(settings.concepts)[:pairs]):
        first, second = (banks[layer][word].random(settings.seed) if random else banks[layer][word] for word in pair)
        planted = plant(first, second, matched_strength(first, second, strength))
        yield from episode.trials(planted, carrier, pair[0], [layer], **factors, layer=layer, strength=strength)


def reproduces(expected: float, where: Where, sweep: tuple[str, ...]) -> Gate:
    """The gate that a known condition comes within 0.10 of its known trial accuracy."""
    least, most = round(expected - 0.1, 6), min(round(expected + 0.1, 6), 1)
    return Gate(name="anchor", metric="trial_accuracy", at_least=least, at_most=most, where=where, within=sweep)


def bars(x: str, panel: str | None, sweep: Sequence[str], where: Where | None = None) -> Plot:
    """The model beside its best comparator."""
    title = f"Pair accuracy by {x}" + f", pooled over {' and '.join(sweep)}" * bool(sweep)
    return Plot(name=x, title=title, x=x, series=None, panel=panel, kind="bar", where=where or {})


def sweep_points(table: pd.DataFrame, sweep: Sequence[str]) -> Iterator[tuple[Row, pd.DataFrame]]:
    """Each swept layer and strength, with its rows. Contrasts never pool them."""
    for levels in table[list(sweep)].drop_duplicates().to_dict("records") if sweep else [{}]:
        point: Row = {str(name): level for name, level in levels.items()}
        yield point, table[(table[list(point)] == list(point.values())).all(axis=1)]


def side_by_side(table: pd.DataFrame, conditions: Sequence[str], answerer: str = MODEL) -> pd.DataFrame:
    """Whether each twin pair was answered right, as 0 or 1, with a column for each condition."""
    pairs = metrics.units(table, answerer, "pair").astype({"correct": float})
    return pairs.pivot(index=["cluster", "carrier", "order", "mapping"], columns=list(conditions), values="correct")


def estimate(name: str, values: pd.Series, reach: float = 1) -> Row:
    """The mean of differences between columns of `side_by_side`, within ±`reach`, and its clustered 95% interval."""
    clusters = [pd.factorize(values.index.get_level_values(level))[0] for level in ("cluster", "carrier")]
    low, high = stats.mean_interval(values.to_numpy(), clusters, bounds=(-reach, reach))
    return {name: float(values.mean()), "low": low, "high": high}


def turned(changes: pd.Series) -> tuple[int, int]:
    """How many rose, and how many fell."""
    return int((changes > 0).sum()), int((changes < 0).sum())
