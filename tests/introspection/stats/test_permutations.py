"""Sign flips, correlations and fixed-margin tables, against scipy and plain enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from introspection.stats.flips import sampled_sign_flip_p_value, sign_flip_test
from introspection.stats.permutation import correlation_test, runs_test


@pytest.mark.parametrize("seed", range(5))
def test_the_sign_flip_test_is_every_flip(seed):
    values = np.random.default_rng(seed).integers(-3, 6, 10)
    totals = np.array(list(product([-1, 1], repeat=10))) @ values
    expected = (
        (totals >= values.sum()).mean(),
        (abs(totals) >= abs(values.sum())).mean(),
        (totals == totals.max()).mean(),
    )
    assert sign_flip_test(values) == pytest.approx(expected)
    assert sampled_sign_flip_p_value(values, 10_000, seed) == pytest.approx(expected[1], abs=0.02)


def test_sign_flips_with_no_disagreement_and_with_many():
    assert sign_flip_test([0, 0]) == (1, 1, 1) and sampled_sign_flip_p_value([0, 0], 100, 0) == 1
    expected = stats.binomtest(1100, 2000, alternative="greater").pvalue
    assert sign_flip_test([2] * 1100 + [-2] * 900).greater == pytest.approx(expected)


def test_the_published_correlations():
    """From the accuracy matrix of Halabe's "The limits of model self-prediction"."""
    likeness, cross_mean = [51.5, 47.7, 92.3, 60.7, 98.7], [54.7, 39.5, 81.5, 53.1, 89.4]
    found = correlation_test(likeness, cross_mean)
    assert found == pytest.approx((stats.pearsonr(likeness, cross_mean)[0], 2 / 120, 4 / 120))
    own = np.repeat([58.9, 37.0, 88.9, 56.0, 93.9], 4)
    cross = [53.7, 54.9, 54.0, 56.3, 43.1, 36.7, 38.5, 39.9, 61.3, 85.8]
    cross += [89.2, 89.6, 45.4, 55.0, 57.2, 54.8, 68.9, 94.7, 97.4, 96.7]
    assert correlation_test(own, cross, np.repeat(range(5), 4))[:2] == pytest.approx((0.919, 1 / 120), abs=5e-4)
    assert np.isnan(correlation_test([1, 1, 1], [1, 2, 3]).r)


def test_the_runs_test_samples_all_tables_with_the_same_totals():
    table = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0]])
    rows = [[row for row in product([0, 1], repeat=4) if sum(row) == total] for total in table.sum(axis=1)]
    every = np.array([each for each in product(*rows) if (np.sum(each, axis=0) == table.sum(axis=0)).all()])
    null, found = (every[..., 1:] == every[..., :-1]).mean(axis=(1, 2)), runs_test(table)
    assert found.equal_neighbours == pytest.approx(9 / 15)
    assert found[1:] == pytest.approx((null.mean(), (null >= 9 / 15).mean()), abs=0.02)
