"""The built-in probes against scikit-learn, and against the conditions for an optimum."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.utils.estimator_checks import parametrize_with_checks

from probes import ClassMean, LogisticReadout, ProbeError, few_shot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")
BUILT_IN = [ClassMean(), ClassMean("cosine"), LogisticReadout()]
each_probe = pytest.mark.parametrize("probe", BUILT_IN, ids=repr)


def activations(rows, width, classes, norm=10.0, offset=0.0, dtype=np.float64, seed=0):
    """Unequal, overlapping classes that vary by about `norm` round a shared vector of length `offset`."""
    random = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(classes), random.integers(classes, size=rows + 50 - classes)])
    states = random.normal(size=(rows + 50, width)) + 0.3 * random.normal(size=(classes, width))[labels]
    states = ((norm * states + offset * random.normal(size=width)) / width**0.5).astype(dtype)
    return states[:rows], labels[:rows], states[rows:]


def relative_gradient(probe, states, labels):
    """The objective is strictly convex, so it is at its optimum where the data's pull cancels the penalty's."""
    centre = states.mean(axis=0, dtype=np.float64)
    centred = states - centre
    scores = centred @ probe.coef_.T + (probe.intercept_ + probe.coef_ @ centre)
    if len(probe.coef_) == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    truth = np.eye(scores.shape[1])[labels]
    wrong = softmax(scores, axis=1) * (1 - truth)
    residuals = (wrong - truth * wrong.sum(axis=1, keepdims=True))[:, -len(probe.coef_) :]
    in_weights = np.linalg.norm(probe.C * residuals.T @ centred + probe.coef_) / np.linalg.norm(probe.coef_)
    return max(in_weights, np.abs(residuals.sum(axis=0)).max() / np.abs(residuals).sum())


@parametrize_with_checks(BUILT_IN)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("norm", "offset"), [(1, 0), (1e5, 0), (300, 1e5)])
@pytest.mark.parametrize(("rows", "width", "classes"), [(6, 512, 2), (30, 512, 5), (2000, 100, 3)])
def test_class_mean_is_the_nearest_centroid(rows, width, classes, norm, offset, dtype):
    states, labels, queries = activations(rows, width, classes, norm, offset, dtype)
    oracle = NearestCentroid().fit(states.astype(float), labels)
    probe = ClassMean().fit(states, labels)
    np.testing.assert_allclose(probe.means_, oracle.centroids_)
    np.testing.assert_array_equal(probe.predict(queries), oracle.predict(queries.astype(float)))
    by_angle = cdist(queries.astype(float), oracle.centroids_, "cosine").argmin(axis=1)
    np.testing.assert_array_equal(ClassMean("cosine").fit(states, labels).predict(queries), by_angle)


@pytest.mark.parametrize("C", [0.01, 1.0, 30.0])
@pytest.mark.parametrize(("rows", "width", "classes"), [(4, 512, 2), (24, 256, 4), (500, 8, 2), (300, 150, 5)])
def test_logistic_is_scikit_learn_converged(rows, width, classes, C):
    states, labels, queries = activations(rows, width, classes, norm=3, offset=1)
    oracle = LogisticRegression(C=C, tol=1e-12, max_iter=10_000).fit(states, labels)
    probe = LogisticReadout(C).fit(states, labels)
    np.testing.assert_allclose(probe.coef_, oracle.coef_, atol=1e-4 * np.abs(oracle.coef_).max())
    np.testing.assert_allclose(probe.intercept_, oracle.intercept_, atol=1e-4)
    np.testing.assert_allclose(probe.predict_proba(queries), oracle.predict_proba(queries), atol=1e-4)
    np.testing.assert_array_equal(probe.predict(queries), oracle.predict(queries))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("norm", "offset"), [(1, 0), (100, 0), (1e5, 0), (300, 1e5)])
@pytest.mark.parametrize(("rows", "width", "classes"), [(4, 2048, 2), (30, 512, 3), (120, 256, 8), (300, 100, 2)])
def test_logistic_is_at_the_optimum(rows, width, classes, norm, offset, dtype):
    states, labels, _ = activations(rows, width, classes, norm, offset, dtype)
    assert relative_gradient(LogisticReadout().fit(states, labels), states, labels) < 1e-6


def test_the_optimality_measure_notices_a_fit_that_stopped_early():
    states, labels, _ = activations(4, 2048, 2, norm=100)
    assert relative_gradient(LogisticRegression().fit(states, labels), states, labels) > 1e-3


@pytest.mark.parametrize("classes", [2, 8])
def test_logistic_is_at_the_optimum_beside_a_massive_dimension(classes):
    states, labels, _ = activations(100, 256, classes)
    states[:, 0] *= 1e4
    assert relative_gradient(LogisticReadout().fit(states, labels), states, labels) < 1e-6


@each_probe
def test_memory_on_tall_data_is_a_few_copies_of_it(probe):
    states, labels, _ = activations(20_000, 32, 8)
    tracemalloc.start()
    clone(probe).fit(states, labels).predict(states)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * states.nbytes


@each_probe
@pytest.mark.parametrize("classes", [2, 4])
def test_weights_give_the_decision_function(probe, classes):
    states, labels, queries = activations(20, 64, classes, offset=30)
    queries /= np.linalg.norm(queries, axis=1, keepdims=True)
    fitted = clone(probe).fit(states, labels)
    linear, decisions = np.squeeze(queries @ fitted.coef_.T + fitted.intercept_), fitted.decision_function(queries)
    if classes > 2:
        linear, decisions = np.diff(linear), np.diff(decisions)
    np.testing.assert_allclose(decisions, linear, atol=1e-9)


@each_probe
@pytest.mark.parametrize("names", [[-1, 1], ["K", "Q"], [False, True], ["a", "b", "c"]])
@pytest.mark.parametrize("scale", [0, 1e-3, 1, 1e5])
@pytest.mark.parametrize("kind", ["identical", "same sets", "symmetric"])
def test_ties_go_to_the_last_class(probe, names, scale, kind):
    random = np.random.default_rng(0)
    for _ in range(5):
        base, query = scale * random.normal(size=(3, 60)), scale * random.normal(size=60)
        if kind == "identical":
            states = np.tile(base[0], (3 * len(names), 1))
        elif kind == "same sets":
            states = np.concatenate([random.permutation(base) for _ in names])
        else:
            step = 60 // len(names)
            states = np.concatenate([np.roll(base, turn * step, axis=1) for turn in range(len(names))])
            query = np.tile(query[:step], len(names))
        order = random.permutation(len(states))
        states, labels = states[order], np.repeat(names, 3)[order]
        fitted = clone(probe).fit(states, labels)
        assert fitted.predict([query]) == few_shot(probe, [states], [labels], [query]) == [names[-1]]
        decision = fitted.decision_function([query])[0]
        assert decision > 0 if len(names) == 2 else decision.argmax() == 2
        if isinstance(probe, LogisticReadout):
            assert fitted.predict_proba([query]).argmax() == len(names) - 1


@each_probe
def test_the_smallest_float32_difference_is_not_a_tie(probe):
    first = np.full(2048, 100, np.float32)
    second = first.copy()
    second[0] = np.nextafter(second[0], np.float32(200))
    states = np.stack([first, second])
    assert clone(probe).fit(states, [0, 1]).predict(states).tolist() == [0, 1]
    assert few_shot(probe, [states] * 2, [[0, 1]] * 2, states).tolist() == [0, 1]


def test_a_zero_mean_has_cosine_zero():
    probe = ClassMean("cosine").fit([[1.0, 0], [0, 0]], ["x", "zero"])
    assert probe.predict([[0.1, 1], [-0.1, 1], [0, 0]]).tolist() == ["x", "zero", "zero"]


@each_probe
def test_labels_may_be_python_objects(probe):
    states = np.eye(3)
    assert clone(probe).fit(states, np.array([7, 3, 5], object)).predict(states).tolist() == [7, 3, 5]


@pytest.mark.parametrize("probe", [ClassMean("manhattan"), LogisticReadout(0), LogisticReadout(np.inf)], ids=repr)
def test_a_bad_setting_is_named(probe):
    with pytest.raises(ProbeError, match=r"^(metric|C) must be"):
        probe.fit(np.eye(2), [0, 1])
    with pytest.raises(ProbeError, match=r"^(metric|C) must be"):
        few_shot(probe, [np.eye(2)], [[0, 1]], [[1, 0]])
