import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from probes import ClassMean, LogisticReadout, ProbeError, cross_predict, flops, standardised


class Spy:
    """Reads the group from the first dimension, and says whether it was in training."""

    def fit(self, states, labels):
        self.seen = states[:, 0]

    def predict(self, states):
        return np.isin(states[:, 0], self.seen)


@pytest.mark.parametrize(("count", "folds"), [(2, 5), (7, 2), (23, 5)])
def test_no_row_is_predicted_by_a_probe_that_saw_its_group(count, folds):
    random = np.random.default_rng(0)
    groups = random.integers(count, size=300)
    assert not cross_predict(Spy(), groups[:, None], random.random(300) < 0.5, groups, folds).any()


def test_near_copies_do_not_leak():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 4)
    states, labels, probe = random.normal(size=(200, 8))[groups], groups % 2, KNeighborsClassifier(1)
    assert np.mean(cross_predict(probe, states, labels, groups) == labels) < 0.6
    assert np.mean(cross_predict(probe, states, labels, np.arange(800)) == labels) > 0.95


def test_standardised_folds_equal_scikit_learn():
    random = np.random.default_rng(0)
    states = (1e5 + random.normal(size=(90, 12)) * np.logspace(-2, 3, 12)).astype(np.float32)
    labels, groups = random.choice(["a", "bb", "ccc"], 90), random.choice(["x", "y", "z"], 90)
    oracle = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-12, max_iter=1000))
    expected = cross_val_predict(oracle, states.astype(float), labels, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_array_equal(cross_predict(standardised(LogisticReadout()), states, labels, groups), expected)


@pytest.mark.parametrize("folds", [2, 3, 5])
def test_two_groups_for_each_class_are_enough(folds):
    groups = np.random.default_rng(0).permutation(20)
    labels = np.arange(20) % 10
    np.testing.assert_array_equal(cross_predict(ClassMean(), np.eye(10)[labels], labels, groups, folds), labels)


@pytest.mark.parametrize(
    ("labels", "groups", "folds", "message"),
    [
        ("abab", "xxxx", 5, "two groups or more"),
        ("aaaa", "xxyy", 5, "two classes or more"),
        ("abac", "xxyy", 5, r"Class 'b' is absent from training when its groups \['x'\]"),
        ("abab", "xxy", 5, "one label and one group each"),
        ("abab", "xxyy", 1, "folds must be"),
        ("abab", [1, 1, 2, np.nan], 5, "groups must have no missing value"),
        (["a", "b", "a", None], "xxyy", 5, "labels must be of one type, with none missing"),
    ],
)
def test_bad_input_is_named(labels, groups, folds, message):
    with pytest.raises(ProbeError, match=message):
        cross_predict(ClassMean(), np.eye(4), list(labels), list(groups), folds)


def test_costs_are_declared_or_unknown():
    class Priced(Spy):
        def flops(self, examples, width, classes):
            return examples * width, classes

    assert flops(Priced(), 4, 100, 2) == (400, 2)
    assert flops(Spy(), 4, 100, 2) is flops(standardised(LogisticRegression()), 4, 100, 2) is None
    for probe in (Priced(), ClassMean(), ClassMean("cosine"), LogisticReadout()):
        assert np.greater(flops(standardised(probe), 4, 2048, 2), flops(probe, 4, 2048, 2)).all()
    for probe in (ClassMean(), LogisticReadout()):
        small, large = (flops(probe, examples, 256, 8) for examples in (10**4, 10**5))
        assert 5 * small[0] < large[0] <= 10 * small[0]
        assert small[1] == large[1] >= 2 * 256 * 7
