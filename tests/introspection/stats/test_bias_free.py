import numpy as np
import pandas as pd
import pytest

from introspection.errors import InputError
from introspection.stats import centred_choices, gap_moves_right_way


@pytest.mark.parametrize(("signal", "share"), [(0.1, 1), (0, 0.5), (-0.1, 0)])
def test_a_bias_cancels_between_twins(signal, share):
    bias = np.random.default_rng(0).normal(5, size=20)
    margins = np.r_[signal + bias, signal - bias]
    assert np.mean(margins > 0) == 0.5
    assert gap_moves_right_way(margins, np.tile(np.arange(20), 2)) == share


def test_centring_uncovers_a_signal_under_each_groups_bias():
    rng = np.random.default_rng(1)
    groups, truths = np.divmod(rng.permutation(24), 8)
    logprobs = 10 * rng.normal(size=(3, 8))[groups] + 0.1 * np.eye(8)[truths]
    assert np.mean(logprobs.argmax(1) == truths) == 1 / 8
    assert (centred_choices(logprobs, groups) == truths).all()


def test_centring_matches_pandas_on_unequal_groups():
    rng = np.random.default_rng(2)
    logprobs, groups = rng.normal(size=(60, 4)), 7 * rng.integers(4, size=60)
    expected = (logprobs - pd.DataFrame(logprobs).groupby(groups).transform("mean")).idxmax(axis=1)
    assert (centred_choices(logprobs, groups) == expected).all()


def test_a_trial_with_nothing_to_compare_to_is_refused():
    with pytest.raises(InputError, match="index 2 has 1"):
        gap_moves_right_way([1, 2, 3], [0, 0, 1])
    with pytest.raises(InputError, match="index 2 is alone"):
        centred_choices(np.eye(3), [0, 0, 1])
