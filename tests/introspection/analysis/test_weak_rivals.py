"""A model that reads nothing must not win because its competitors do worse still."""

import numpy as np
import pandas as pd
import pytest

from introspection.analysis import analyse

TRIAL = np.arange(960)


def table(truth, **answers):
    shared = pd.DataFrame({"trial": TRIAL, "cluster": TRIAL // 40, "truth": truth})
    return pd.concat([shared.assign(answerer=name, answer=answer) for name, answer in answers.items()])


def test_coin_flips_do_not_beat_a_blind_reader_of_twins():
    def verdict(model):
        rows = table(TRIAL % 2, model=model, prompt_only=0)
        return analyse(rows.assign(pair=rows.trial // 2)).groups[0].verdict

    verdicts = [verdict(np.random.default_rng(seed).integers(2, size=len(TRIAL))) for seed in range(20)]
    assert verdicts.count("model_wins") <= 1
    assert verdict(TRIAL % 2) == "model_wins"


@pytest.mark.parametrize("by", [[], ["truth"]])
def test_a_constant_answer_does_not_win_where_one_truth_is_common(by):
    truth, noise = (TRIAL % 5 == 0) * 1, np.random.default_rng(0).integers(2, size=len(TRIAL))
    assert "model_wins" not in [group.verdict for group in analyse(table(truth, model=0, probe=noise), by=by).groups]
    assert analyse(table(truth, model=truth, probe=noise)).groups[0].verdict == "model_wins"


@pytest.mark.parametrize("how", ["controls", "costly"])
def test_excusing_a_declared_competitor_is_noted(how):
    rows = table(TRIAL % 2, model=TRIAL % 2, probe=TRIAL % 2, blind=0)
    assert not analyse(rows, **{how: ["probe"]}).notes
    declared = rows.assign(role=np.where(rows.answerer == "model", "model", "comparator"))
    assert "excused afterwards: probe" in analyse(declared, **{how: ["probe"]}).notes[0]
