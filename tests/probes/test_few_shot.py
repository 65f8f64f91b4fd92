import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from probes import ClassMean, LogisticReadout, ProbeError, few_shot, flops, standardised

pytestmark = pytest.mark.filterwarnings("error")
BUILT_IN = [ClassMean(), ClassMean("cosine"), LogisticReadout()]
each_probe = pytest.mark.parametrize("probe", BUILT_IN, ids=repr)


def episodes(problems=30, shots=6, width=96, norm=1.0, offset=0.0, dtype=np.float32):
    """Noise, with two to four of five string labels in each problem."""
    random = np.random.default_rng(0)
    states = norm * random.normal(size=(problems, shots + 1, width)) + offset * random.normal(size=width)
    names = [random.permutation(["Q", "K", "Z", "long name", "é"])[: 2 + row % 3] for row in range(problems)]
    labels = np.array([random.permutation(np.resize(some, shots)) for some in names])
    return states[:, :-1].astype(dtype), labels, states[:, -1].astype(dtype)


def loop(probe, examples, labels, queries):
    each = zip(examples.astype(float), labels, queries.astype(float), strict=True)
    return [clone(probe).fit(states, names).predict([query])[0] for states, names, query in each]


@pytest.mark.parametrize(
    ("probe", "oracle"),
    [(ClassMean(), NearestCentroid()), (LogisticReadout(0.3), LogisticRegression(C=0.3, tol=1e-12, max_iter=1000))],
    ids=repr,
)
@pytest.mark.parametrize(("shots", "width"), [(6, 96), (20, 3), (150, 5)])
def test_batches_equal_a_scikit_learn_loop(probe, oracle, shots, width):
    problems = episodes(shots=shots, width=width)
    assert few_shot(probe, *problems).tolist() == few_shot(oracle, *problems).tolist() == loop(oracle, *problems)


@each_probe
@pytest.mark.parametrize(
    ("norm", "offset", "dtype"),
    [(1, 1e5, np.float32), (1e5, 0, np.float32), (1e4, 0, np.float16), (1e-3, 1e5, float), (1e-25, 0, np.float32)],
)
def test_batches_equal_the_loop_at_any_scale(probe, norm, offset, dtype):
    problems = episodes(norm=norm, offset=offset, dtype=dtype)
    assert few_shot(probe, *problems).tolist() == loop(probe, *problems)


@each_probe
def test_batches_equal_the_loop_with_repeated_examples_and_a_massive_dimension(probe):
    examples, labels, queries = episodes()
    examples[:, 3] = examples[:, 1]
    examples[..., 0] *= 1e3
    assert few_shot(probe, examples, labels, queries).tolist() == loop(probe, examples, labels, queries)


def test_calls_too_close_for_float32_are_right():
    examples = np.random.default_rng(0).normal(size=(300, 4, 2048)).astype(np.float32)
    queries, labels = examples.mean(axis=1), np.tile([0, 0, 1, 1], (300, 1))
    means = examples.reshape(300, 2, 2, -1).mean(axis=2, dtype=float)
    nearest = [cdist([query], pair).argmin() for query, pair in zip(queries, means, strict=True)]
    assert few_shot(ClassMean(), examples, labels, queries).tolist() == nearest


@each_probe
def test_identical_states_among_others_give_the_last_class(probe):
    examples, _, queries = episodes(shots=4)
    labels = np.tile([1, -1, 1, -1], (30, 1))
    examples[::2] = queries[::2, None]
    answers = few_shot(probe, examples, labels, queries)
    assert set(answers[::2]) == {1}
    assert answers.tolist() == loop(probe, examples, labels, queries)


@each_probe
def test_many_problems_need_less_memory_than_they_fill(probe):
    random = np.random.default_rng(0)
    queries = random.random((10_000, 512), np.float32)
    examples, labels = random.random((10_000, 4, 512), np.float32), np.tile([0, 1, 2, 2], (10_000, 1))
    labels[:, :2] = random.permuted(labels[:, :2], axis=1)
    examples[:, 0] = queries
    tracemalloc.start()
    answers = few_shot(probe, examples, labels, queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(answers, labels[:, 0])
    assert peak < examples.nbytes / 2


@pytest.mark.parametrize("base", [ClassMean, LogisticReadout])
def test_a_subclass_that_answers_differently_inherits_no_shortcut(base):
    class Negated(base):
        def predict(self, X):
            return super().predict(-np.asarray(X))

    class Halved(base):
        def fit(self, X, y):
            return super().fit(X / 2 - 1, y)

    class Renamed(base):
        pass

    problems = episodes()
    for changed in (Negated(), Halved()):
        assert few_shot(changed, *problems).tolist() == loop(changed, *problems) != loop(base(), *problems)
        assert flops(changed, 4, 8, 2) is None
    assert flops(Renamed(), 4, 8, 2) == flops(base(), 4, 8, 2)


class FirstExample:
    def predict_few_shot(self, examples, codes, queries):
        assert all(set(row) == set(range(codes.max() + 1)) for row in codes)
        examples[:] = 0
        return codes[:, 0]


def test_a_users_batched_path_gets_gapless_codes_and_its_own_copy():
    examples, labels, queries = episodes()
    np.testing.assert_array_equal(few_shot(FirstExample(), examples, labels, queries), labels[:, 0])
    assert examples.all()


def test_an_unseeded_probe_repeats():
    first, second = (few_shot(standardised(DummyClassifier(strategy="uniform")), *episodes()) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("probe", [*BUILT_IN, DummyClassifier(), FirstExample()], ids=lambda p: type(p).__name__)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shot", [0, 3, None])
def test_a_state_that_is_not_finite_is_located(probe, bad, shot):
    examples, labels, queries = episodes()
    (queries[17] if shot is None else examples[17, shot])[5] = bad
    with pytest.raises(ProbeError, match=r"queries\[17\]" if shot is None else r"examples\[17\]"):
        few_shot(probe, examples, labels, queries)


def test_bad_input_is_named():
    examples, labels, queries = episodes()
    with pytest.raises(ProbeError, match="need labels of shape"):
        few_shot(ClassMean(), examples, labels, queries[:1])
    with pytest.raises(ProbeError, match=r"examples must have shape \[problem, shot, d\]"):
        few_shot(ClassMean(), examples[0], labels, queries)
    with pytest.raises(ProbeError, match="missing"):
        few_shot(ClassMean(), examples, np.where(labels == "Q", np.nan, 1), queries)
    labels[4] = "Q"
    with pytest.raises(ProbeError, match="Problem 4 has fewer than two classes"):
        few_shot(ClassMean(), examples, labels, queries)


def test_scores_in_place_of_labels_are_refused():
    class Scores(ClassMean):
        def predict(self, X):
            return np.full(len(X), 0.7)

    with pytest.raises(ProbeError, match=r"returned 0\.7, which is not one of the labels"):
        few_shot(Scores(), *episodes())


def test_no_problems_give_no_answers():
    assert few_shot(ClassMean(), *(part[:0] for part in episodes())).shape == (0,)


@pytest.mark.parametrize("width", [1, 2])
def test_logistic_copes_where_some_classes_separate_and_others_overlap(width):
    problems = episodes(problems=200, shots=4, width=width, norm=1e5)
    assert few_shot(LogisticReadout(), *problems).tolist() == loop(LogisticReadout(), *problems)
