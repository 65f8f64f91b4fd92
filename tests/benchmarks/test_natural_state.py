from dataclasses import replace
from math import log

import numpy as np
import pytest

from benchmarks.computed import donors
from benchmarks.computed.natural_state import NaturalState
from introspection import InputError, run
from introspection.scripted import answering, constant

SMALL = {"pairs": 2, "candidates": 5, "queries": 2, "progress": False}


def able(from_layer):
    """It solves the problems, follows a transplant from this layer on, and reads the episodes."""

    def respond(trial, response):
        factors = trial.factors
        if "arm" in factors:
            reads = factors["arm"] in ("visible", "natural", "reversed")
            return answering(lambda _: trial.truth if reads else "Q")(trial, response)
        answer = trial.truth
        if factors.get("layer", from_layer) < from_layer:
            answer = next(p.answer for pair in donors.shuffled_pairs("arithmetic", donors.ARITHMETIC, 0) for p in pair
                          if p.prompt == trial.prompt)  # fmt: skip
        return replace(
            response, logprobs=[log(0.9 if o == answer else 0.01) for o in trial.read.options], format_ok=True
        )

    return respond


def test_a_state_that_can_be_moved_and_read_passes_every_gate(tiny, tmp_path):
    report = run(NaturalState, tmp_path, model=tiny, donors="arithmetic", **SMALL, responder=able(1)).report()
    assert [row["recovery"] for row in report.findings.tables["Layer scan"]] == pytest.approx([0, 1, 1])
    assert report.findings.tables["Chosen block"][0]["layer"] == 1
    found = {group.by["arm"]: group.model.pair_accuracy for group in report.groups}
    assert found == {"visible": 1, "natural": 1, "reversed": 1, "query_only": 0, "clean": 0, "sham": 0}


@pytest.mark.parametrize(("responder", "last"), [(constant, "visible"), (able(9), "certify.patched")])
def test_a_failed_gate_stops_the_later_stages(tiny, tmp_path, responder, last):
    finished = run(NaturalState, tmp_path, model=tiny, donors="arithmetic", **SMALL, responder=responder)
    assert finished.folder.stages()[-1].name == f"arithmetic.{last}"
    assert {group.verdict for group in finished.report().groups} == {"instrument_failed"}


def test_live_transplants(tiny, tmp_path):
    finished = run(NaturalState, tmp_path, model=tiny, **SMALL | {"queries": 1}, layers=1, keep_going=True)
    results, measured = finished.results, finished.report().findings.measured
    for donor in ("arithmetic", "route"):
        assert measured[f"{donor}: own state's shift"] < 1e-4
        trials = {arm: results.where(donor=donor, arm=arm) for arm in ("natural", "reversed", "clean", "sham")}
        np.testing.assert_allclose(*(trials[arm]["logprobs"].tolist() for arm in ("clean", "sham")), atol=1e-4)
        assert (trials["natural"]["truth"].to_numpy() != trials["reversed"]["truth"].to_numpy()).all()
        # Each marker holds a problem's own state, of the class that its label says, and each from another pair.
        computed = results.states(results.where(stage=f"{donor}.certify.unedited").index)[:, 0]
        for (_, trial), states in zip(
            trials["natural"].iterrows(), results.states(trials["natural"].index), strict=True
        ):
            distances = np.linalg.norm(states[:, None] - computed, axis=-1)
            pairs, sides = divmod(distances.argmin(1), 2)
            assert distances.min(1).max() == 0 and len(set(pairs)) == 5
            assert ["QK"[side ^ trial["mapping"]] for side in sides] == [*trial["demonstrations"], trial["truth"]]


def test_pairs_are_one_step_apart_and_never_share_a_problem():
    sums = donors.shuffled_pairs("arithmetic", "", 0)
    assert all(
        int(p.answer) == eval(p.text) and int(p.answer) % 2 == side for pair in sums for side, p in enumerate(pair)
    )
    for pairs in (sums, donors.shuffled_pairs("route", "", 0)):
        assert all(sum(a != b for a, b in zip(one.text, two.text, strict=True)) == 1 for one, two in pairs)
        assert len({problem.text for pair in pairs for problem in pair}) == 2 * len(pairs)


def test_bad_settings(tiny, tmp_path):
    with pytest.raises(InputError, match="only 36 pairs"):
        run(NaturalState, tmp_path, model=tiny, pairs=20)
    with pytest.raises(InputError, match="candidates"):
        NaturalState(candidates=4)
