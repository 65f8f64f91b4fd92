import numpy as np
import pytest
from scipy import stats

from introspection.errors import InputError
from introspection.stats import PairedCounts, binomial_p_value, holm, paired_counts, sign_test, zero_events_bound


def test_paired_counts():
    first, second = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [1, 2, 3, 4], axis=1)
    assert paired_counts(first, second) == PairedCounts(both=1, first_only=2, second_only=3, neither=4)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("counts", [(0, 24), (1, 0), (7, 7), (14, 3), (500_900, 499_100)])
def test_sign_test_matches_scipy(counts, alternative):
    expected = stats.binomtest(counts[0], sum(counts), alternative=alternative).pvalue
    assert sign_test(*counts, alternative) == pytest.approx(expected, rel=1e-6, abs=0)


def test_no_discordant_units_is_no_evidence():
    assert sign_test(0, 0) == sign_test(0, 0, "greater") == 1


@pytest.mark.parametrize("chance", [0, 0.25, 1])
@pytest.mark.parametrize("successes", [0, 1, 47, 144])
def test_binomial_matches_scipy(successes, chance):
    expected = stats.binom.sf(successes - 1, 144, chance)
    assert binomial_p_value(successes, 144, chance) == pytest.approx(expected, rel=1e-9, abs=0)


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.6, 0.9]).tolist() == [1, 1]
    assert holm([]).size == 0


def test_zero_events_bound_matches_scipy():
    expected = stats.binomtest(0, 216, alternative="less").proportion_ci(0.95).high
    assert zero_events_bound(216, 0.95) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sign_test(1, 2, "bigger"), "must be one of"),
        (lambda: sign_test(-1, 2), "whole numbers"),
        (lambda: binomial_p_value(0.8, 10, 0.5), "whole numbers"),
        (lambda: binomial_p_value(8, 10, 25), "`chance`"),
        (lambda: holm([0.1, 2]), "between 0 and 1"),
        (lambda: zero_events_bound(0), "positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
