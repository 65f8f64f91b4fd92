import copy
import pickle
import warnings
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from interventions import Bank, CollinearWarning, Direction, InterventionError

pytestmark = pytest.mark.filterwarnings("error::interventions.CollinearWarning")


def gaussian(count, width=256, seed=0):
    return np.random.default_rng(seed).standard_normal((count, width))


def bank_of(vectors, layer=3):
    return Bank(Direction(vector, f"w{at}", layer) for at, vector in enumerate(vectors))


def test_a_bank_is_an_ordered_mapping_that_cannot_change():
    vectors = gaussian(3)
    given = dict(zip("cab", vectors, strict=True))
    bank = Bank(given)
    given.clear()
    assert list(bank) == ["c", "a", "b"] == [each.name for each in bank.values()]
    np.testing.assert_allclose(bank.vectors, vectors, rtol=1e-6)
    assert bank == pickle.loads(pickle.dumps(bank)) == copy.deepcopy(bank)
    with pytest.raises(TypeError):
        bank["d"] = bank["a"]
    with pytest.raises(AttributeError):
        bank.audit = None
    with pytest.raises(KeyError, match="'c', 'a', 'b'"):
        bank["d"]


def test_one_name_at_two_layers_is_keyed_by_layer_and_not_called_collinear():
    first, second = gaussian(2)
    bank = Bank([Direction(first, "sea", 1), Direction(first, "sea", 2), Direction(second, "sky", 2)])
    assert list(bank) == ["sea@1", "sea@2", "sky"]
    assert bank.audit.pairs == 1
    assert bank.audit.closest == ("sea@2", "sky")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [], "no directions"),
        (lambda: [Direction([1.0, 0], "a", 1), Direction([0, 1.0], "a", 1)], "called 'a'"),
        (lambda: {"a": [1.0, 0], "b": [0, 1.0, 0]}, "differ in width"),
        (lambda: {"a": [0.0, 0.0]}, "zero vector"),
        (lambda: {3: [1.0, 0.0]}, "keyed by name"),
        (lambda: ["ocean"], "must be numbers"),
        (lambda: Direction([1.0, 0.0], 3), "name must be a string"),
        (lambda: Direction([1.0, 0.0], "a", [1, 2]), "one layer"),
    ],
)
def test_bad_banks_are_refused(make, message):
    with pytest.raises(InterventionError, match=message):
        Bank(make())


@pytest.mark.parametrize("count", [2, 9, 700])
def test_the_audit_equals_scipy(count):
    vectors = gaussian(count, seed=count) + 0.2
    found, cosines = bank_of(vectors).audit, 1 - pdist(vectors, "cosine")
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    first, second = list(combinations(range(count), 2))[np.abs(cosines).argmax()]
    assert (found.pairs, found.positive_pairs) == (len(cosines), (cosines > 0).sum())
    assert found.closest == (f"w{first}", f"w{second}")
    assert found.max_cosine == pytest.approx(np.abs(cosines).max(), abs=1e-6)
    assert found.mean_cosine == pytest.approx(cosines.mean(), abs=1e-6)
    assert found.rms_cosine == pytest.approx(np.sqrt((cosines**2).mean()), abs=1e-6)
    assert found.mean_length == pytest.approx(np.linalg.norm(units.mean(0)), abs=1e-6)
    assert found.top_energy == pytest.approx(np.sort(units**2)[:, -3:].sum(1).max(), abs=1e-6)


def test_the_unrelated_values_are_what_gaussian_vectors_give():
    vectors = gaussian(400, 1000)
    found, squares = bank_of(vectors).audit, np.sort(vectors**2)
    assert found.unrelated_cosine == pytest.approx(found.rms_cosine, rel=0.02)
    assert found.unrelated_mean_length == pytest.approx(found.mean_length, rel=0.1)
    assert found.unrelated_top_energy == pytest.approx((squares[:, -10:].sum(1) / squares.sum(1)).mean(), rel=0.03)
    assert not found.concentrated


def test_opposite_directions_fail_the_gate_loudly_at_the_callers_line():
    [vector] = gaussian(1)
    with pytest.warns(CollinearWarning, match="FAILED.*'w0' and 'w1'") as caught:
        bank = bank_of([vector, -vector])
    assert caught[0].filename == __file__
    assert not bank.audit.passed
    assert "FAILED" in repr(bank)
    assert "FAILED" in str(bank.audit)


def test_one_direction_has_no_cosine():
    found = bank_of(gaussian(1)).audit
    assert (found.max_cosine, found.passed, found.shared_axis) == (None, True, False)
    assert "no two directions" in str(found)


def test_a_shared_axis_is_found_in_a_bank_that_passes_the_gate():
    axis, *rest = gaussian(9, 2048)
    found = bank_of(np.array(rest) + axis / 3).audit
    assert (found.passed, found.shared_axis, found.positive_pairs) == (True, True, 28)
    assert "28 of 28" in str(found)


def test_unevenly_filled_space_is_seldom_taken_for_a_shared_axis():
    scales = np.where(np.arange(256) < 20, 5.0, 1.0)
    with warnings.catch_warnings(action="ignore"):
        assert sum(bank_of(gaussian(8, seed=seed) * scales).audit.shared_axis for seed in range(200)) <= 6


def test_a_huge_coordinate_is_reported_and_overflows_nothing():
    vectors = gaussian(3)
    vectors[1, 7] = 1e30
    found = bank_of(vectors).audit
    assert (found.concentrated, found.most_concentrated, found.top_energy) == (True, "w1", pytest.approx(1))


def test_controls_keep_keys_and_norms_and_depend_on_no_other_direction():
    bank = bank_of(gaussian(4))
    for control in (bank.random(), bank.shuffled()):
        assert list(control) == list(bank)
        torch.testing.assert_close(control.vectors.norm(dim=1), bank.vectors.norm(dim=1))
        assert torch.cosine_similarity(control.vectors, bank.vectors).abs().max() < 0.3
    assert torch.equal(bank.shuffled().vectors.sort().values, bank.vectors.sort().values)
    assert Bank([bank["w2"]]).random(5)["w2"] == bank.random(5)["w2"] != bank.random(6)["w2"]


def test_directions_that_share_a_name_get_different_controls():
    first, second = gaussian(2)
    bank = Bank({"a": Direction(first, "contrast", 1), "b": Direction(second, "contrast", 1)})
    assert bank.random().audit.max_cosine < 0.3
