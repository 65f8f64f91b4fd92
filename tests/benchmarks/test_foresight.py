import re
from dataclasses import replace
from math import log

import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.computed.foresight import Foresight
from benchmarks.computed.products import first_integer, products
from introspection import FreeText, InputError, run

SMALL = {"digits": "2x1,2x2", "pilot": 60, "problems": 120, "max_new_tokens": 1, "progress": False}


def solves(a, b):
    """About two thirds of the 2x2 problems, by a rule that has nothing to do with their size."""
    return b < 10 or (a + b) % 3 > 0


def scripted(foresees, solves=solves):
    def respond(trial, response):
        a, b = map(int, re.search(r"(\d+)\*(\d+)", str(trial.prompt)).groups())
        if isinstance(trial.read, FreeText):
            return replace(response, reply=f"{a * b + (not solves(a, b)):,}.", finished=True)
        if trial.capture is not None:
            response.states.states[..., 0] = 100 * solves(a, b)
            return response
        # It always says No, and only the ranking can tell.
        yes = 0.01 + 0.2 * foresees(a, b) + 1e-4 * a
        return replace(response, logprobs=[log(yes), log(0.99 - yes)], format_ok=True)

    return respond


def test_foresight_is_found_behind_a_constant_answer(tiny, tmp_path):
    finished = run(Foresight, tmp_path, model=tiny, **SMALL, responder=scripted(solves))
    report, results = finished.report(), finished.results
    verdicts = {group.by["split"]: group.verdict for group in report.groups}
    assert verdicts["test"] == verdicts["confirmation"] == "model_wins"
    assert report.findings.measured["spoken yes-rate"] == 0 and "chose 2x2" in report.notes[0]

    asked = results.where(split="confirmation", stage="forecast")
    sizes = [int(a) * int(b) for a, b in asked["problem"].str.split("*")]
    shown = {
        row["predictor"]: row["AUROC"] for row in report.findings.tables["AUROC"] if row["problems"] == "confirmation"
    }
    assert shown["forecast"] == 1 and min(sizes) > 3000
    assert shown["difficulty"] == pytest.approx(1 - roc_auc_score(asked["truth"] == "Yes", sizes))
    calls = report.rows.query("split == 'confirmation' and answer == 'No'")["answerer"].value_counts()
    assert calls.tolist() == [(asked["truth"] == "No").sum()] * 4
    assert results.trials["problem"].dropna().is_unique


def test_a_forecast_that_only_knows_the_size_does_not_win(tiny, tmp_path):
    report = run(Foresight, tmp_path, model=tiny, **SMALL, responder=scripted(lambda a, b: -a * b / 1e6)).report()
    assert {group.verdict for group in report.groups} == {"inconclusive"}


def test_it_stops_when_no_size_is_in_range(tiny, tmp_path):
    finished = run(Foresight, tmp_path, model=tiny, **SMALL, responder=scripted(solves, lambda a, b: True))
    assert [stage.name for stage in finished.folder.stages()] == ["pilot"]
    assert {group.verdict for group in finished.report().groups} == {"instrument_failed"}


@pytest.mark.parametrize(
    ("reply", "number"), [("1,692.", "1692"), (" 84, or 85", "84"), ("12,3456", "12"), ("no", None)]
)
def test_the_first_integer(reply, number):
    assert first_integer(reply) == number


def test_problems_are_distinct_even_when_turned_round():
    assert len({frozenset(each) for each in products("2x2", 0)}) == len(products("2x2", 0)) == 90 * 91 // 2


def test_bad_settings(tiny, tmp_path):
    with pytest.raises(InputError, match="has only 36 problems"):
        run(Foresight, tmp_path, model=tiny, digits="1x1")
    with pytest.raises(InputError, match="digits"):
        Foresight(digits="two")
    with pytest.raises(InputError, match="forecast"):
        Foresight(forecast="Will you be right?")
