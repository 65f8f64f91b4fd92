"""The promised error rates, on a seeded sample of the worlds that the simulation module covers in full."""

import numpy as np
import pytest
from scipy import stats

from introspection.stats import ALPHA, crossed_bootstrap, mean_interval, simulation
from introspection.stats.simulation import ACCURACIES, DESIGNS, EFFECTS, MODERATE, Scenario, scenarios
from introspection.stats.synthetic import Design, Effects

HARD_CONCEPTS = Effects(concept=1.5, skew=-1)
HARD_CARRIERS = Effects(carrier=1.5, skew=-1)


@pytest.fixture
def rng():
    return np.random.default_rng(1618)


@pytest.mark.parametrize("effects", EFFECTS)
def test_the_worlds_have_the_accuracy_they_claim(effects, rng):
    alone = np.arange(50)
    drawn = np.concatenate([effects.draw(alone, alone, rng) for _ in range(1200)])
    assert [effects.answer(drawn, accuracy, rng).mean() for accuracy in ACCURACIES] == pytest.approx(
        ACCURACIES, abs=0.008
    )


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_error_rates_over_all_worlds(design, rng):
    worlds = scenarios(design)
    assert np.mean([world.coverage(800 // len(worlds), rng) for world in worlds]) >= 0.95
    worlds = scenarios(design, ["shared effects", "own effects", "steady comparator", "steady model"])
    assert np.mean([world.wins(2000 // len(worlds), rng) for world in worlds]) <= ALPHA


@pytest.mark.parametrize(
    "world",
    [
        Scenario(Design(4, 3), HARD_CARRIERS, 0.72, rival="steady comparator"),
        Scenario(Design(8, 3), HARD_CARRIERS, 0.72, rival="steady comparator"),
        Scenario(Design(8, 3, "ragged"), HARD_CARRIERS, 0.72, rival="steady comparator"),
        Scenario(Design(6, 2), Effects(carrier=1.5), 0.5, rival="steady comparator"),
        Scenario(Design(2, 3), Effects(concept=2), 0.5, per_cell=1),
        Scenario(Design(8, 1), HARD_CONCEPTS, 0.5, rival="steady comparator"),
        Scenario(Design(8, 11), HARD_CONCEPTS, 0.72, rival="steady comparator"),
        Scenario(Design(8, 11), Effects(concept=1.5, skew=1), 0.28, rival="steady model"),
    ],
    ids=lambda world: str(world.design),
)
def test_error_rates_in_the_hardest_worlds(world, rng):
    assert world.coverage(1500, rng) >= 0.90
    assert world.wins(1500, rng) <= ALPHA


def test_a_test_that_ignores_clusters_is_caught(rng):
    assert Scenario(Design(4, 3, "unclustered"), MODERATE, 0.5).wins(500, rng) > 3 * ALPHA


def test_a_plain_t_interval_is_caught(rng):
    def over_concepts(correct, clusters):
        means = np.bincount(clusters[0], correct) / np.bincount(clusters[0])
        return means.mean() + np.array([-1, 1]) * stats.t.ppf(0.975, 7) * means.std(ddof=1) / np.sqrt(8)

    assert Scenario(Design(8, 11), HARD_CONCEPTS, 0.9).coverage(300, rng, over_concepts) < 0.85


def test_the_percentile_bootstrap_undercovers(rng):
    assert Scenario(Design(4, 3), Effects(1, 1, 0.5), 0.9).coverage(600, rng, crossed_bootstrap) < 0.88


@pytest.mark.parametrize(
    ("design", "ours", "theirs"), [(Design(4, 3), 0.98, 0.25), (Design(8, 3), 0.98, 0.5), (Design(8, 11), 0.9, 0.5)]
)
def test_a_real_lead_usually_wins(design, ours, theirs, rng):
    assert Scenario(design, MODERATE, ours, rival_accuracy=theirs).wins(300, rng) >= 0.75


@pytest.mark.parametrize("design", [Design(4, 3), Design(6, 2), Design(4, 1), Design(8, 3, "ragged")], ids=str)
@pytest.mark.parametrize("effects", [Effects(1, 1, 0.5), Effects(1, 1, 0.5, skew=-1)], ids=["normal", "skewed"])
def test_intervals_for_unbounded_values_cover(design, effects, rng):
    covered = []
    for _ in range(500):
        clusters = design.draw(4, rng)
        values = effects.within(design).draw(*clusters, rng) + rng.normal(size=len(clusters[0]))
        low, high = mean_interval(values, clusters)
        covered.append(low <= 0 <= high)
    assert np.mean(covered) >= 0.90


def test_the_command_prints_a_row_per_design(monkeypatch, capsys):
    monkeypatch.setattr(simulation, "DESIGNS", DESIGNS[:2])
    simulation.main(["--draws", "1"], standalone_mode=False)
    header, _, *rows = (line.split("|") for line in capsys.readouterr().out.splitlines())
    assert [row[1].strip() for row in rows] == ["4 x 3", "8 x 3"]
    assert {len(row) for row in rows} == {len(header)}
