import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save

from probes import shards
from probes.cache import ActivationCache, CacheError, TrialStates, save_shard

MADE_BY = {"revision": "abc", "dtype": "float32", "digest": "123"}


def captured(points=("8",), positions=2, width=4, seed=0):
    states = np.random.default_rng(seed).random((len(points), positions, width), np.float32)
    return TrialStates(states, points)


def write(folder, *units):
    paths = [folder / f"unit{number}.safetensors" for number in range(len(units))]
    for path, unit in zip(paths, units, strict=True):
        path.write_bytes(save_shard(unit, MADE_BY))
    return dict.fromkeys(paths, MADE_BY)


@pytest.mark.parametrize("width", [3, 4096])
def test_any_mix_of_shapes_reads_back(tmp_path, width):
    random = np.random.default_rng(0)
    point_sets = [("8",), ("8.mlp", "8"), ("2", "8", "trials"), ("2",)]
    trials = {
        int(trial): captured(point_sets[random.integers(4)], int(random.integers(1, 4)), width, trial)
        for trial in random.choice(1000, 120, replace=False)
    }
    cache = ActivationCache(write(tmp_path, {}, *(dict(list(trials.items())[start::3]) for start in range(3))))
    assert list(cache) == sorted(trials) == [trial for trial in range(-1, 1001) if trial in cache]
    for trial, expected in trials.items():
        assert cache[trial].points == cache.points(trial) == expected.points
        assert cache.positions(trial) == expected.states.shape[1]
        np.testing.assert_array_equal(cache[trial].states, expected.states, strict=True)
    for point in ("2", "8", "8.mlp", "trials"):
        having = [trial for trial, each in trials.items() if point in each.points and each.states.shape[1] == 2]
        for count in (1, 5, 60):
            wanted = random.choice(having, count)
            expected = np.stack([trials[trial].states[trials[trial].points.index(point)] for trial in wanted])
            np.testing.assert_array_equal(cache.read(wanted, point), expected, strict=True)


def test_strided_states_are_saved_by_value_and_the_bytes_repeat(tmp_path):
    states = np.arange(24, dtype=np.float32).reshape(4, 3, 2).T
    unit = {1: TrialStates(states, ("0", "1")), 0: captured()}
    np.testing.assert_array_equal(ActivationCache(write(tmp_path, unit))[1].states, states)
    assert save_shard(unit, MADE_BY) == save_shard(dict(reversed(unit.items())), dict(reversed(MADE_BY.items())))


def test_trials_without_states_are_not_in_the_cache(tmp_path):
    for cache in (ActivationCache({}), ActivationCache(write(tmp_path, {5: captured(points=())}))):
        assert len(cache) == 0
        assert 5 not in cache
        for ask in (cache.points, cache.positions, cache.__getitem__, lambda trial, c=cache: c.read([trial], "8")):
            with pytest.raises(CacheError, match="No states were captured in trial 5"):
                ask(5)


@pytest.mark.parametrize(
    ("trials", "point", "message"),
    [
        ([0, 2], "8", "Trial 0 has 2 positions of width 4 and trial 2 has 3"),
        ([0, 4], "8", r"Point '8' was not captured in trial 4, which has \['9'\]"),
        ([0, 1], "8", "No states were captured in trial 1"),
        ([], "8", "one or more trial numbers"),
        ([True, False], "8", "one or more trial numbers"),
    ],
)
def test_an_impossible_read_is_explained(tmp_path, trials, point, message):
    cache = ActivationCache(write(tmp_path, {0: captured(), 2: captured(positions=3)}, {4: captured(("9",))}))
    with pytest.raises(CacheError, match=message):
        cache.read(trials, point)


def with_header(data, **changes):
    header = {"version": shards.FORMAT_VERSION, "provenance": MADE_BY, "layouts": [[["8"], 2, 4]]} | changes
    return save(load(data), {"activation_cache": json.dumps(header)})


DAMAGE = {
    "truncated": (lambda data: data[:-1], "truncated"),
    "cut in the header": (lambda data: data[:20], "truncated"),
    "empty": (lambda data: b"", "truncated"),
    "text": (lambda data: b"trial,answer\n" * 9, "not an activation shard"),
    "weights": (lambda data: save({"weight": np.ones(3)}), "not an activation shard"),
    "newer": (lambda data: with_header(data, version=99), "cache format 99"),
    "no layouts": (lambda data: with_header(data, layouts=[]), "damaged"),
    "other model": (lambda data: with_header(data, provenance=MADE_BY | {"revision": "x"}), "revision 'x'.*'abc'"),
    "less provenance": (lambda data: with_header(data, provenance={}), "digest None"),
    "more provenance": (lambda data: with_header(data, provenance=MADE_BY | {"adapter": "x"}), "adapter 'x'"),
    "missing": (None, "missing"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_wrong_shard_is_refused_by_name_even_after_opening(tmp_path, kind):
    files = write(tmp_path, {0: captured()}, {1: captured()})
    opened, path, (damage, message) = ActivationCache(files), list(files)[1], DAMAGE[kind]
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(CacheError, match=f"unit1.safetensors.*{message}"):
        ActivationCache(files)
    with pytest.raises(CacheError, match=r"unit1\.safetensors"):
        opened.read([1], "8")


def test_a_trial_in_two_shards_is_refused(tmp_path):
    with pytest.raises(CacheError, match=r"Trial 3 is in both .*unit.*unit"):
        ActivationCache(write(tmp_path, {3: captured()}, {1: captured(), 3: captured()}))


@pytest.mark.parametrize(("shape", "points"), [((2, 4), ("8", "9")), ((1, 2, 4), ("8", "9")), ((2, 2, 4), ("8", "8"))])
def test_states_must_match_their_points(shape, points):
    with pytest.raises(CacheError, match=r"(?i)points"):
        TrialStates(np.zeros(shape, np.float32), points)


def test_only_the_slices_asked_for_are_loaded(tmp_path):
    files = write(tmp_path, dict.fromkeys(range(500), captured(("1", "2"), width=1024)))
    tracemalloc.start()
    states = ActivationCache(files).read([499, 0], "2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert states.shape == (2, 2, 1024)
    assert peak < next(iter(files)).stat().st_size / 20


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_no_file_stays_open_or_mapped(tmp_path):
    cache = ActivationCache(write(tmp_path, *({trial: captured()} for trial in range(20))))
    held = cache.read(range(20), "8"), cache[3]
    assert held[0].shape == (20, 2, 4)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert not [link for link in Path("/proc/self/fd").iterdir() if link.resolve().parent == tmp_path]
