import numpy as np
import pytest

from introspection.analysis import analyse
from introspection.protocol import Findings, Gate, Protocol
from tests.introspection.analysis.tables import constant, for_model, reads, twins

WIN, FAILED = "model_wins", "instrument_failed"
TABLE = twins({"model": reads, "reader": constant}, repeats=10, task=["a", "b"])


def verdicts(table, *gates, declared=("task",), **options):
    report = analyse(table, protocol=Protocol(by=declared, gates=gates), **options)
    return [group.verdict for group in report.groups]


@pytest.mark.parametrize(
    ("name", "column", "good", "bad", "allowed"),
    [
        ("format rate", "format_ok", 1, 0, 1),
        ("parse rate", "status", "ok", "unparsed", 1),
        ("label mass", "label_mass", 1, 0, 5),
    ],
)
def test_standing_gates_hold_at_their_bound_and_fail_past_it(name, column, good, bad, allowed):
    spoilt = (TABLE["repeat"] < allowed) | ((TABLE.task == "b") & (TABLE.trial == TABLE.trial.max()))
    at_bound, past = analyse(for_model(TABLE, **{column: np.where(spoilt, bad, good)}), by=["task"]).groups
    assert (at_bound.verdict, past.verdict) == (WIN, FAILED)
    assert name in past.sentence and past.withheld and past.headline is None


def test_trials_with_no_truth_do_not_dilute_a_gate():
    scored = TABLE.pair < 20
    table = for_model(TABLE.assign(truth=TABLE.truth.where(scored)), format_ok=~scored)
    assert verdicts(table, declared=()) == [FAILED]


def test_regrouping_does_not_launder_a_failed_gate():
    # Pooled with task a, the format rate is 0.93. Within task b, carriers c1 and c2 are at 1.
    table = for_model(TABLE, format_ok=~((TABLE.task == "b") & (TABLE.carrier == "c0") & (TABLE["repeat"] < 4)))
    assert verdicts(table) == [WIN, FAILED]
    assert verdicts(table, by=[]) == [FAILED]
    assert verdicts(table, by=["task", "carrier"]) == [WIN] * 3 + [FAILED] * 3
    assert "on task = b" in analyse(table, protocol=Protocol(by=("task",)), by=[]).groups[0].sentence
    assert verdicts(table, declared=()) == [WIN]


def test_an_anchor_withholds_the_groups_that_it_guards():
    table = TABLE.assign(answer=TABLE.answer.mask(TABLE.task == "b", "Q"))
    anchor = {"name": "anchor", "metric": "accuracy", "at_least": 0.4}
    assert verdicts(table, Gate(**anchor, where={"task": "a"})) == [WIN, "inconclusive"]
    assert verdicts(table, Gate(**anchor, where={"task": "b"})) == [FAILED, FAILED]
    assert verdicts(table, Gate(**anchor, where={"task": "b"}), unit="trial") == [FAILED, FAILED]
    assert verdicts(table, Gate(**anchor, where={"task": "b"}, guards={"task": "a"})) == [FAILED, "inconclusive"]
    assert verdicts(table, Gate(**anchor)) == [WIN, FAILED]


@pytest.mark.parametrize(
    ("metric", "answerer", "value"),
    [
        ("trial_accuracy", "reader", 0.5),
        ("pair_accuracy", "reader", 0),
        ("constant_answer_rate", "reader", 1),
        ("above_chance", "model", 0.5**480),
        ("parse_rate", "model", 1),
        ("measured", "model", 0.3),
    ],
)
def test_each_metric(metric, answerer, value):
    protocol = Protocol(by=("task",), gates=(Gate(name="g", metric=metric, answerer=answerer, at_most=1),))
    report = analyse(TABLE.assign(chance=0.5), protocol=protocol, findings=Findings(measured={"g": 0.3}))
    assert report.groups[0].gates[-1].value == pytest.approx(value, abs=0)


@pytest.mark.parametrize(
    "gate",
    [
        {"metric": "measured"},
        {"metric": "label_mass"},
        {"metric": "above_chance"},
        {"metric": "accuracy", "answerer": "lens"},
        {"metric": "accuracy", "where": {"task": "c"}},
        {"metric": "accuracy", "where": {"stage": "confirm"}},
    ],
)
def test_a_missing_value_fails(gate):
    findings = Findings(measured={"g": float("nan")})
    assert verdicts(TABLE, Gate(name="g", at_most=1, **gate), findings=findings) == [FAILED, FAILED]


def test_unanswered_trials_do_not_help_a_gate():
    table = for_model(TABLE, status=np.where((TABLE.task == "b") & (TABLE["repeat"] > 0), "failed", "ok"))
    anchor = Gate(name="anchor", metric="accuracy", at_least=0.5, where={"task": "b"})
    assert verdicts(table)[0] == WIN
    assert verdicts(table, anchor)[0] == FAILED
