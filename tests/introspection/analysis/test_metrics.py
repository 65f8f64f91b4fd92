import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from introspection import analysis
from introspection.errors import InputError
from tests.introspection.analysis.tables import OTHER, constant, reads, right_with, twins


def test_units_carry_the_factors_that_twins_share():
    table = twins({"model": right_with(0.7), "reader": reads}, strength=[0.5, 1.0])
    pairs = analysis.units(table).set_index("pair")
    own = table[table.answerer == "model"]
    assert pairs["correct"].tolist() == (own.answer == own.truth).groupby(own.pair).all().tolist()
    assert pairs["strength"].tolist() == own.groupby("pair").strength.first().tolist()
    assert pairs["query_class"].isna().all()
    assert analysis.units(table, "reader", "trial")["query_class"].tolist() == own.query_class.tolist()


def test_mapping_flip_pairs_catch_a_fixed_link_from_state_to_label():
    table = twins({"model": reads}, mapping=[0, 1])
    table["truth"] = table.truth.where(table.mapping == 0, table.truth.map(OTHER))
    flipped = analysis.pair_on(table, ["cluster", "carrier", "repeat", "query_class"])
    assert (analysis.pair_accuracy(table), analysis.pair_accuracy(flipped)) == (0.5, 0)
    with pytest.raises(InputError, match="4 trials, not 2"):
        analysis.pair_on(table, ["cluster", "carrier", "repeat"])


def test_undefined_figures_are_nan():
    table = twins({"model": constant}).drop(columns="pair")
    assert all(math.isnan(metric(table)) for metric in (analysis.pair_accuracy, analysis.format_rate))
    assert analysis.parse_rate(table.assign(answer=table.answer.mask(table["repeat"] == 0))) == 0.75


def test_independent_trials_get_the_exact_interval():
    table = pd.DataFrame({"trial": range(20), "truth": "Q", "answerer": "model", "answer": ["Q"] * 13 + ["K"] * 7})
    assert analysis.interval(table) == pytest.approx(tuple(binomtest(13, 20).proportion_ci()))


@pytest.mark.parametrize("matched", [True, False])
def test_contrast_covers_no_difference_under_cluster_effects(matched):
    rng, covered = np.random.default_rng(0), 0
    table = analysis.read_table(twins({"model": reads}, clusters=4, repeats=12, arm=["x", "y"]))
    cell = table.groupby(["arm", "cluster"]).ngroup()
    table = table if matched else table.assign(cluster=cell)
    for _ in range(40):
        right = rng.random(len(table)) < rng.uniform(0.4, 1, 8)[cell]
        answered = table.assign(answer=table.truth.where(right, table.truth.map(OTHER).astype(str)))
        found = analysis.contrast(answered, {"arm": "x"}, {"arm": "y"})
        assert found.matched == matched
        covered += found.interval[0] <= 0 <= found.interval[1]
    assert covered >= 36


def test_contrast_finds_a_real_difference():
    table = twins({"model": lambda trials: trials["truth"].where(trials["arm"] == "x", "Q")}, arm=["x", "y"])
    found = analysis.contrast(table, {"arm": "x"}, {"arm": "y"})
    assert (found.first, found.second, found.difference) == (1, 0, 1) and found.interval[0] > 0
    assert analysis.contrast(table, {"arm": "x"}, {"arm": "y"}, unit="trial").difference == 0.5
    with pytest.raises(InputError, match="both conditions"):
        analysis.contrast(table, {"arm": "x"}, {"carrier": "c0"})
