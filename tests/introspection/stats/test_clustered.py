import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from introspection.errors import InputError
from introspection.stats import ALPHA, accuracy_interval, crossed_bootstrap, lead_p_value, mean_interval

PUBLISHED = Path(__file__).parents[4] / "shared/published/activation"
needs_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published rows are absent")


def grid(concepts, carriers, per_cell):
    return [codes.ravel() for codes in np.indices((concepts, carriers, per_cell))[:2]]


def published_clusters(rows):
    return [pd.factorize(rows[column])[0] for column in ("cluster", "carrier")]


@pytest.mark.parametrize("right", [0, 1, 20, 39, 40])
def test_independent_units_get_the_exact_interval(right):
    expected = stats.binomtest(right, 40).proportion_ci(0.9)
    assert accuracy_interval(np.arange(40) < right, [], 0.9) == pytest.approx(tuple(expected))


def test_independent_values_get_the_t_interval():
    values = np.random.default_rng(0).normal(size=15)
    assert mean_interval(values, []) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_a_full_grid_gets_the_variance_of_two_way_anova():
    rng = np.random.default_rng(1)
    cells = 3 * rng.normal(size=(30, 1)) + 3 * rng.normal(size=20) + rng.normal(size=(30, 20))
    residuals = cells - cells.mean(0) - cells.mean(1, keepdims=True) + cells.mean()
    squares = np.array([20 * cells.mean(1).var(ddof=1), 30 * cells.mean(0).var(ddof=1), -(residuals**2).sum() / 551])
    freedom = squares.sum() ** 2 / (squares**2 / [29, 19, 551]).sum()
    margin = stats.t.ppf(0.9875, freedom) * np.sqrt(squares.sum() / 600)
    low, high = mean_interval(cells.ravel(), grid(30, 20, 1))
    assert (cells.mean() - low, high - cells.mean()) == pytest.approx((margin, margin), rel=0.02)


def test_all_or_nothing_is_bounded_by_the_cells_not_the_units():
    low = stats.binomtest(12, 12).proportion_ci().low
    assert accuracy_interval(np.ones(144), grid(4, 3, 12)) == pytest.approx((low, 1))
    assert accuracy_interval(np.zeros(1200), grid(4, 3, 100)) == pytest.approx((0, 1 - low))


def test_one_mistake_does_not_raise_the_lower_bound():
    perfect, nearly = (accuracy_interval(np.arange(144) >= wrong, grid(4, 3, 12)) for wrong in (0, 1))
    assert nearly[0] < perfect[0]


def test_many_concepts_do_not_make_up_for_two_carriers():
    assert accuracy_interval(np.ones(2000), grid(1000, 2, 1))[0] < 0.7


def test_one_carrier_is_held_fixed():
    correct = np.random.default_rng(2).random(96) < 0.8
    clusters = grid(8, 1, 12)
    assert accuracy_interval(correct, clusters) == accuracy_interval(correct, clusters[:1])
    assert lead_p_value(correct, ~correct, clusters) == lead_p_value(correct, ~correct, clusters[:1]) < ALPHA


@pytest.mark.parametrize("factors", [1, 2])
def test_a_single_cluster_supports_no_claim(factors):
    clusters = grid(1, 1, 500)[:factors]
    assert accuracy_interval(np.ones(500), clusters) == (0, 1)
    assert lead_p_value(np.ones(500), np.zeros(500), clusters) == 1


def test_no_spread_is_never_a_zero_width_interval():
    assert mean_interval(np.full(144, 0.1), grid(4, 3, 12)) == (-np.inf, np.inf)
    low, high = mean_interval(np.zeros(144), grid(4, 3, 12), bounds=(-1, 1))
    assert -low == high == pytest.approx(stats.binomtest(0, 12).proportion_ci().high)


@pytest.mark.parametrize("rival", [0, 0.25, 0.5])
def test_a_perfect_model_wins_on_four_by_three(rival):
    comparator = np.random.default_rng(3).random(144) < rival
    assert 0 < lead_p_value(np.ones(144), comparator, grid(4, 3, 12)) <= ALPHA
    assert lead_p_value(comparator, np.ones(144), grid(4, 3, 12)) == 1


@pytest.mark.parametrize("shape", [(2, 2, 1), (2, 1, 500), (4, 1, 500)])
def test_a_clean_sweep_of_a_few_cells_is_no_better_than_coin_flips(shape):
    n = np.prod(shape)
    assert lead_p_value(np.ones(n), np.zeros(n), grid(*shape)) == pytest.approx(0.5 ** (shape[0] * shape[1]))


def test_a_lead_that_one_concept_carries_does_not_win():
    clusters = grid(4, 3, 50)
    assert lead_p_value(np.ones(600), clusters[0] > 0, clusters) > ALPHA
    assert lead_p_value(np.ones(600), clusters[0] > 0, []) == pytest.approx(0.5**150, abs=0)


def test_row_order_factor_order_and_code_values_do_not_matter():
    rng = np.random.default_rng(4)
    for _ in range(30):
        concepts, carriers = rng.integers(rng.integers(1, 9, (2, 1)), size=(2, 80))
        first, second = rng.random((2, 80)) < [[0.9], [0.3]]
        order = rng.permutation(80)
        renamed = [(9 - carriers[order]).astype(np.int8), concepts[order] * 10**15]
        interval = accuracy_interval(first, [concepts, carriers])
        assert 0 <= interval[0] < first.mean() <= interval[1] <= 1
        assert accuracy_interval(first[order], renamed) == pytest.approx(interval)
        assert accuracy_interval(~first, [concepts, carriers]) == pytest.approx((1 - interval[1], 1 - interval[0]))
        assert lead_p_value(first[order], second[order], renamed) == pytest.approx(
            lead_p_value(first, second, [concepts, carriers])
        )


def test_a_million_clusters_need_no_grid():
    rng = np.random.default_rng(5)
    correct, clusters = rng.random(10**6) < 0.7, [np.arange(10**6), rng.permutation(10**6)]
    tracemalloc.start()
    interval = accuracy_interval(correct, clusters)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert interval == pytest.approx(accuracy_interval(correct, []), abs=1e-5)
    assert peak < 200e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: accuracy_interval([], []), "`correct` is empty"),
        (lambda: accuracy_interval([1, np.nan], []), "missing or infinite value at index 1"),
        (lambda: accuracy_interval([1, 0.5], []), "only true and false"),
        (lambda: accuracy_interval(["yes"], []), "must hold numbers"),
        (lambda: accuracy_interval([1, 0], [[0]]), "each of the 2 units"),
        (lambda: accuracy_interval([1, 0], [[0, -1]]), "missing label"),
        (lambda: accuracy_interval([1, 0], [["a", "b"]]), "integer codes"),
        (lambda: accuracy_interval([1, 0], [[0, 1]] * 3), "at most two"),
        (lambda: accuracy_interval([1, 0], [], level=95), "between 0 and 1"),
        (lambda: mean_interval([1, 2], [], bounds=(0, 1)), "outside `bounds`"),
        (lambda: lead_p_value([1, 0], [1], []), "same units"),
        (lambda: crossed_bootstrap([1, 0], [], draws=0), "at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_listed_bootstrap_equals_brute_force_with_an_empty_cell():
    concepts, carriers = (codes[2:] for codes in grid(4, 2, 2))
    values = np.random.default_rng(6).normal(size=14)
    cells = np.r_[np.nan, values.reshape(7, 2).mean(1)].reshape(4, 2)
    resamples = (cells[np.ix_(rows, columns)] for rows in np.ndindex(4, 4, 4, 4) for columns in np.ndindex(2, 2))
    means = [np.nanmean(resample) for resample in resamples if not np.isnan(resample).all()]
    expected = np.quantile(means, [0.025, 0.975], method="inverted_cdf")
    assert crossed_bootstrap(values, [concepts, carriers]) == pytest.approx(expected)
    assert crossed_bootstrap(values, [concepts, carriers], draws=50_000) == pytest.approx(expected, abs=0.03)


def test_the_bootstrap_of_independent_units_matches_scipy():
    values = np.random.default_rng(7).normal(size=200)
    expected = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    assert crossed_bootstrap(values, []) == pytest.approx(tuple(expected), abs=0.015)


@needs_published
@pytest.mark.parametrize(
    ("arm", "expected"), [("target", (0.816, 0.995)), ("random", (0.599, 0.717)), ("shuffled", (0.575, 0.760))]
)
def test_published_bootstrap_intervals(arm, expected):
    rows = pd.read_csv(PUBLISHED / "codebook_confirmation.csv").query("arm == @arm")
    assert crossed_bootstrap(rows.answer == rows.truth, published_clusters(rows)) == pytest.approx(expected, abs=5e-4)


@needs_published
def test_published_polarity_pairs():
    rows = pd.read_csv(PUBLISHED / "comparator_four_tasks.csv").query("task == 'polarity' and answerer == 'model'")
    pairs = rows.assign(right=rows.answer == rows.truth).groupby(["cluster", "carrier", "pair"]).right.all()
    assert accuracy_interval(pairs, published_clusters(pairs.reset_index())) == pytest.approx((0.46, 1), abs=0.005)
