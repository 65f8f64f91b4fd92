import json
from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import cosine

from benchmarks.computed.rule_lists import CEILING, FLOOR, anchors
from benchmarks.computed.rules import Rules, separation
from introspection import InputError, run
from introspection.scripted import answering, constant

OWN = {
    "pets": [["dog", "cat", "hamster"], ["oak", "elm", "birch"]],
    "days": [["Monday", "Friday", "Sunday"], ["May", "June", "July"]],
    "sizes": [["big", "huge", "vast"], ["tiny", "small", "wee"]],
}


@pytest.fixture
def settings(tiny, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(OWN), encoding="utf-8-sig")
    return {"model": tiny, "size": "smoke", "rules": tmp_path / "mine.json", "progress": False, "out": tmp_path / "run"}


def test_separation_equals_a_loop_over_pairs():
    states = np.random.default_rng(0).standard_normal((2, 2, 3, 5))
    within = [1 - cosine(*pair) for items in states for kind in items for pair in combinations(kind, 2)]
    between = [1 - cosine(*pair) for items in states for pair in product(*items)]
    assert separation(states) == pytest.approx(np.mean(within) - np.mean(between))


def test_forecasts_are_on_disk_before_the_test_and_are_judged_as_frozen(settings):
    frozen = settings["out"] / "forecasts.json"

    def as_forecast(trial):
        rule = trial.factors["rule"]
        learns = json.loads(frozen.read_text())[rule] if rule in OWN and trial.read else rule == CEILING
        return trial.truth if learns else "Q"

    finished = run(Rules, **settings, separated=0, responder=answering(as_forecast))
    tables = finished.report().findings.tables
    (judged,) = tables["Forecasts"]
    assert (judged["list"], judged["rules"], judged["right"]) == ("mine", 3, 3)
    assert {row["rule"]: row["separation"] >= 0 for row in tables["Rules"][2:]} == json.loads(frozen.read_text())
    assert finished.results.where(rule="pets").groupby("pair")["truth"].nunique().tolist() == [2] * 12

    for change in (lambda: frozen.write_text('{"pets": true}'), frozen.unlink):
        change()
        with pytest.raises(InputError, match="frozen"):
            run(Rules, **settings, separated=0, responder=answering(as_forecast))


def test_a_model_that_cannot_copy_a_shown_label_fails_the_instrument(settings):
    report = run(Rules, **settings, responder=constant).report()
    assert {group.verdict for group in report.groups} == {"instrument_failed"}
    assert "Forecasts" not in report.findings.tables


def test_the_built_in_design():
    settings = Rules().settings
    ceiling, floor = anchors()
    assert (len(settings.rules), floor.name) == (28, FLOOR)
    assert all(len(rule.item_sets(4)) == 4 for rule in (*anchors(), *settings.capacity))
    assert all(kind[2] in kind[:2] for items in ceiling.item_sets(4) for kind in items)
    others = (floor, *settings.capacity, *settings.rules)
    assert all(len(set(kind)) == 3 for rule in others for items in rule.item_sets(4) for kind in items)


def test_rules_in_a_table_beside_the_config(tmp_path):
    rows = [f"{name},{a},{b}" for name, classes in OWN.items() for a, b in zip(*classes, strict=True)]
    (tmp_path / "mine.csv").write_text("\r\n".join(["Name,Positive,Negative", *rows]))
    (tmp_path / "run.toml").write_text('rules = "mine.csv"')
    rules = Rules(config=tmp_path / "run.toml").settings.rules
    assert {rule.name: [list(rule.first), list(rule.second)] for rule in rules} == OWN


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"a": [["x", "y", "y"], ["p", "q", "r"]]}, "three different items"),
        ({"a": [["x", "y", "z"], ["p", "q", "X"]]}, "both classes"),
        ({FLOOR: OWN["pets"]}, "two rules are named"),
    ],
)
def test_bad_rules(tmp_path, rule, message):
    (tmp_path / "mine.json").write_text(json.dumps(rule))
    with pytest.raises(InputError, match=message):
        Rules(rules=tmp_path / "mine.json")
    with pytest.raises(InputError, match="neither a file"):
        Rules(rules="evryday")
