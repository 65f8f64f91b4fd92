from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.svm import SVC

from interventions import InterventionError, probe_direction
from probes import ClassMean, LogisticReadout

RANDOM = np.random.default_rng(0)
PLANTED = RANDOM.standard_normal(12)
STATES = RANDOM.standard_normal((1500, 12)) * np.logspace(-0.5, 1, 12) + 3
SCORES = (STATES - 3) @ PLANTED
LABELS = np.where(SCORES > 0, "yes", "no")
THIRDS = np.digitize(SCORES, [-5, 5])


def gradient(score):
    return score(STATES[:1] + np.eye(12)) - score(STATES[:1].copy())


@pytest.mark.parametrize(
    "probe",
    [
        LogisticRegression(max_iter=1000),
        LogisticReadout(),
        make_pipeline(StandardScaler(), LogisticRegression(C=100)),
        make_pipeline(StandardScaler(copy=False), "passthrough", LogisticRegression(C=100)),
        make_pipeline(MinMaxScaler(), make_pipeline(PCA(whiten=True), LogisticRegression(C=100))),
        GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__C": [100]}, cv=2),
    ],
)
def test_the_direction_is_the_gradient_of_the_score_and_the_planted_one(probe):
    direction = probe_direction(probe.fit(STATES.copy(), LABELS), 4)
    np.testing.assert_allclose(direction.vector, gradient(probe.decision_function), rtol=1e-4)
    assert direction.unit.numpy() @ PLANTED / np.linalg.norm(PLANTED) > 0.95
    assert (direction.name, direction.layer) == ("yes", 4)
    assert probe_direction(probe, label="no").vector.equal(-direction.vector)


def test_a_float32_pipeline_with_a_huge_coordinate_maps_back():
    states = RANDOM.standard_normal((60, 600)).astype(np.float32)
    states[:, 5] += 1e5
    probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(states, np.arange(60) % 2)
    np.testing.assert_allclose(probe_direction(probe).vector, probe[1].coef_[0] / probe[0].scale_, atol=1e-6)


def test_regressors_class_means_and_anything_with_weights():
    np.testing.assert_allclose(probe_direction(Ridge(1e-6).fit(STATES, SCORES)).vector, PLANTED, rtol=1e-4)
    np.testing.assert_allclose(probe_direction(SimpleNamespace(coef_=PLANTED)).vector, PLANTED, rtol=1e-6)
    gap = STATES[SCORES > 0].mean(0) - STATES[SCORES <= 0].mean(0)
    found = probe_direction(ClassMean().fit(STATES, LABELS))
    np.testing.assert_allclose(found.unit, gap / np.linalg.norm(gap), atol=1e-5)


def test_several_classes_need_a_label():
    probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(STATES, THIRDS)
    expected = gradient(lambda states: probe.decision_function(states)[:, 2])
    np.testing.assert_allclose(probe_direction(probe, label=2).vector, expected, rtol=1e-4)
    with pytest.raises(InterventionError, match=r"\[0, 1, 2\]"):
        probe_direction(probe)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (LogisticRegression, "has no coef_"),
        (lambda: SVC().fit(STATES[:50], LABELS[:50]), "has no coef_"),
        (lambda: SVC(kernel="linear").fit(STATES[:50], THIRDS[:50]), "only for pairs"),
        (lambda: make_pipeline(Normalizer(), LogisticRegression()).fit(STATES, LABELS), "not linear"),
    ],
)
def test_probes_without_one_direction_are_refused(make, message):
    with pytest.raises(InterventionError, match=message):
        probe_direction(make())
