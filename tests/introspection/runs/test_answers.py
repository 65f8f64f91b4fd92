"""What a run stores is what plain hooks give, and trials that cannot give a right number are refused."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import introspection
from interventions import AddDirection, InterventionError, Marker, load_model
from introspection import Choice, Findings, FreeText, Gate, InputError, Parse, Stage, Trial, scripted
from tests.introspection.designs import benchmark, direction, sign_trials


def by_hand(model, trial):
    tokenizer, module, (edit,) = model.tokenizer, model._module, trial.edits
    ids = tokenizer.apply_chat_template(trial.prompt, continue_final_message=True, return_tensors="pt")["input_ids"]
    marker, states = ids[0].tolist().index(tokenizer.encode(" §")[0]), []

    def push(_module, _inputs, output):
        vector = edit.direction.vector
        output[0, marker] += output[0, marker].norm() * vector / vector.norm()
        states.append(output[0, marker].clone())

    with torch.no_grad():
        clean = module(ids).logits[0, -1].log_softmax(-1)
        with module.model.layers[1].register_forward_hook(push):
            edited = module(ids).logits[0, -1].log_softmax(-1)
    options = [tokenizer.encode(f" {option}")[0] for option in trial.read.options]
    return edited[options].numpy(), states[0].numpy(), float((clean.exp() * (clean - edited)).sum()), marker


def test_rows_and_states_equal_plain_hooks(tiny, tmp_path):
    trials = list(sign_trials("ab"))
    results = introspection.run(benchmark(Stage("one", trials, twins="sign")), tmp_path, model=tiny).results
    for number, trial in enumerate(trials):
        logprobs, state, damage, marker = by_hand(tiny, trial)
        row = results.trials.loc[number]
        np.testing.assert_allclose(row.logprobs, logprobs, atol=1e-4)
        np.testing.assert_allclose(results.states([number])[0, 0], state, atol=1e-4)
        assert row.answer == "QK"[logprobs.argmax()]
        assert row.label_mass == pytest.approx(np.exp(logprobs).sum(), rel=1e-3)
        assert row.truth_margin == pytest.approx((logprobs[0] - logprobs[1]) * row.sign, abs=1e-4)
        assert (row.tokens_touched, row.edit_size, row.damage) == pytest.approx((1, 1.0, damage), abs=1e-4)
        assert results.details([number])[number].edited == [marker]
    assert results.trials.groupby("pair").truth.agg(sorted).tolist() == [["K", "Q"]] * 6


def test_low_precision_reports_its_noise_floor(tiny_folder, tmp_path):
    model = load_model(tiny_folder, dtype="bfloat16", device="cpu")
    run = introspection.run(benchmark(Stage("one", list(sign_trials()), twins="sign")), tmp_path, model=model)
    trials, report = run.results.trials, run.report()
    assert f"{trials.noise.max():.3f}" in report.about["noise floor"]
    assert report.rows.within_noise.sum() == (trials.confidence <= trials.noise.max()).sum()


def test_replies_that_give_no_answer_are_not_wrong_ones(tiny, tmp_path):
    replies = {"a": ("yes", True), "b": ("no", True), "c": (" ", True), "d": ("hmm", True), "e": ("well", False)}

    def respond(trial, response):
        return replace(response, reply=replies[trial.prompt][0], finished=replies[trial.prompt][1])

    trials = [Trial(prompt, FreeText(2), truth="yes") for prompt in replies]
    stage = Stage("one", trials, grader=Parse(lambda reply: reply if reply in ("yes", "no") else None))
    run = introspection.run(benchmark(stage), tmp_path, model=tiny, responder=respond)
    assert run.results.trials.status.tolist() == ["ok", "ok", "empty", "unparsed", "truncated"]
    (group,) = run.report().groups
    assert (group.answerers["model"].n, group.answerers["model"].accuracy) == (2, 0.5)
    assert group.verdict == "instrument_failed"


def test_a_reply_that_must_not_be_kept_reaches_no_file(tiny, tmp_path):
    stage = Stage("one", [Trial("Say", FreeText(2, keep=lambda reply: "kept"))], scored=False)
    introspection.run(benchmark(stage), tmp_path, model=tiny, responder=scripted.answering(lambda trial: "secret"))
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*.json"))
    assert b"kept" in stored
    assert b"secret" not in stored


def test_each_group_has_its_own_anchor_and_findings_do_not_leak_past_it(tiny, tmp_path):
    class Anchored(introspection.Benchmark):
        def protocol(self):
            gate = Gate(name="anchor", metric="accuracy", at_least=0.9, where={"arm": "anchor"}, within=("dose",))
            return introspection.Protocol(by=("dose", "arm"), gates=(gate,))

        def stages(self, lab):
            cells = [{"dose": dose, "arm": arm} for dose in (1, 2) for arm in ("anchor", "test")]
            trials = [replace(t, factors=t.factors | cell) for cell in cells for t in sign_trials("a")]
            yield Stage("one", trials, twins="sign")
            rows = [{"dose": 1, "lead": 0.1}, {"dose": 2, "lead": 0.2}, {"dose": "all", "lead": 0.3}]
            return Findings(tables={"Leads": rows}, gated={"Leads": {}}, configs={"next": {"layers": [1, 2]}})

    def reads_at_dose_2(trial):
        return "Q" if trial.factors["dose"] == 1 else trial.truth

    report = introspection.run(Anchored, tmp_path, model=tiny, responder=scripted.answering(reads_at_dose_2)).report()
    assert [group.withheld for group in report.groups] == [True, True, False, False]
    assert json.loads(report.to_json())["findings"]["tables"] == {"Leads": [{"dose": 2, "lead": 0.2}]}
    assert (tmp_path / "next.toml").read_text() == "layers = [1, 2]\n"


def twins(**changes):
    first, second = sign_trials("a", ["One."])
    return [first, replace(second, **changes)]


def alone(prompt="Say it:", read=None, **options):
    return [Trial(prompt, read or Choice(["Q", "K"]), **options)]


@pytest.mark.parametrize(
    ("trials", "options", "message"),
    [
        (twins(prompt="Other §"), {"twins": "sign"}, "same prompt"),
        (twins(truth="Q"), {"twins": "sign"}, "opposite truths"),
        (twins()[:1], {"twins": "sign"}, "opposite truths"),
        (twins(), {"twins": "sing"}, "no trial"),
        (twins(factors={"Truth": 1}), {}, "cannot be named"),
        (twins(factors={"dose": [1]}), {}, "level is a text"),
        ([], {}, "has no trials"),
        (alone(read=FreeText()), {}, "needs a grader"),
        (alone(read=Choice(["Q", "Zebracorn"], tokens="one")), {}, "single token"),
        (alone(read=Choice(["no", "no way"])), {}, "begins with the tokens"),
        (alone(prompt="word " * 3000), {}, "longer than the model's context"),
        (alone(edits=AddDirection(direction("a"), at=Marker("¤"))), {}, "matches nothing"),
        (alone(edits=AddDirection(direction("a"), layer=9)), {}, "out of range"),
        (alone(edits=AddDirection(direction("a", width=7))), {}, "width 7"),
        (alone(edits=AddDirection(direction("a"), layer=2)), {}, "made for layer 1"),
        (alone(edits=AddDirection(replace(direction("a"), model="other"))), {}, "transfer=True"),
    ],
)
def test_bad_trials_are_refused_before_anything_is_written(tiny, tmp_path, trials, options, message):
    with pytest.raises((InputError, InterventionError), match=message):
        introspection.run(benchmark(Stage("one", trials, **options)), tmp_path / "run", model=tiny)
    assert not (tmp_path / "run").exists()


def test_a_truth_must_be_an_option():
    with pytest.raises(InputError, match="not among the options"):
        alone(truth="q")
