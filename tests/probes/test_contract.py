"""Sound probes pass, and each check catches a probe that is broken in its way."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from probes import ClassMean, LogisticReadout, ProbeError, check_probe, standardised
from probes.contract import CHECKS


class Plain:
    def fit(self, states, labels):
        self.inner = ClassMean().fit(states, labels)

    def predict(self, states):
        return self.inner.predict(states)


class Constant(Plain):
    def predict(self, states):
        return np.repeat(self.inner.classes_[0], len(states))


class ReadsTheOrder(Plain):
    def predict(self, states):
        return np.resize(self.inner.classes_, len(states))


class Unseeded(Plain):
    noise = np.random.default_rng(0)

    def fit(self, states, labels):
        super().fit(states + self.noise.normal(size=states.shape), labels)


class ScalesInPlace(Plain):
    def fit(self, states, labels):
        states = np.asarray(states, np.float64)
        super().fit(states, labels)
        states *= 2


class Remembers(Plain):
    def fit(self, states, labels):
        self.seen = [*getattr(self, "seen", []), (states, labels)]
        super().fit(*map(np.concatenate, zip(*self.seen, strict=True)))


class NumbersOnly(Plain):
    def fit(self, states, labels):
        super().fit(states, labels.astype(int))


class TwoClassesOnly(Plain):
    def fit(self, states, labels):
        kept = np.isin(labels, np.unique(labels)[:2])
        super().fit(states[kept], labels[kept])


class CentresTheTestSet(Plain):
    def predict(self, states):
        return super().predict(states - states.mean(axis=0) + self.inner.means_.mean(axis=0))


class WrongShortcut(Plain):
    def predict_few_shot(self, examples, codes, queries):
        return ClassMean("cosine").predict_few_shot(examples, codes, queries)


class NegativeCost(Plain):
    def flops(self, examples, width, classes):
        return -1, 0


BROKEN = {
    "finds a planted signal": Constant,
    "is at chance on noise": ReadsTheOrder,
    "repeats": Unseeded,
    "leaves its input alone": ScalesInPlace,
    "forgets on refit": Remembers,
    "takes string labels": NumbersOnly,
    "takes several classes": TwoClassesOnly,
    "answers each row alone": CentresTheTestSet,
    "batches like the loop": WrongShortcut,
    "declares a usable cost": NegativeCost,
}
BROKEN_IN_SEVERAL_WAYS = (Constant, ReadsTheOrder, Unseeded)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "probe",
    [
        ClassMean(),
        ClassMean("cosine"),
        LogisticReadout(),
        standardised(LogisticReadout()),
        Plain(),
        standardised(Plain()),
        LinearSVC(),
        KNeighborsClassifier(),
        RandomForestClassifier(5),
        MLPClassifier((16,), learning_rate_init=0.03, max_iter=30),
    ],
    ids=lambda probe: type(probe).__name__,
)
def test_sound_probes_pass_and_stay_untouched(probe):
    before = dict(vars(probe))
    check_probe(probe)
    assert vars(probe) == before


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_catches_its_fault(check):
    with pytest.raises(ProbeError) as caught:
        check_probe(BROKEN[check]())
    failed = [line[2:].partition(":")[0] for line in str(caught.value).splitlines()[1:]]
    assert check in failed
    assert (len(failed) > 1) == (BROKEN[check] in BROKEN_IN_SEVERAL_WAYS)


def test_a_class_in_place_of_an_instance_is_explained():
    with pytest.raises(ProbeError, match=r"write Plain\(\)"):
        check_probe(Plain)
