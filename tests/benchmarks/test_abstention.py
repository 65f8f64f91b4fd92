from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.trained.abstention import Abstention
from introspection import InputError, Run, run
from introspection.subjects.local import LocalSubject

PUBLISHED = Path(__file__).parents[3] / "shared/published/activation/reporter_full_vocab_loss.csv"
CURVES = "Accuracy on the most confident answers"


def stored(informative=True, seeds=(0, 1, 2), n=60):
    """On concept directions, surer answers are right more often. On random ones, all are guesses."""
    generator, parts = np.random.default_rng(0), []
    for seed in seeds:
        for arm in ("target", "random"):
            confidence = generator.random(n) * (2 if arm == "target" else 1)
            right = generator.random(n) < (0.4 + confidence / 2 if arm == "target" else 0.5)
            rows = {"seed": seed, "arm": arm, "truth": "Q", "answer": np.where(right, "Q", "K"), "answerer": "model"}
            parts.append(pd.DataFrame(rows | {"confidence": confidence if informative else 1.0}))
    table = pd.concat(parts, ignore_index=True).rename_axis("trial").reset_index()
    return table.assign(format_ok=table["trial"] % 20 > 0)


def abstain(table, folder, **settings):
    table.to_csv(folder / "rows.csv", index=False)
    return run(Abstention, folder / "run", run=folder / "rows.csv", **settings)


def test_curves_equal_sorting_the_confirmation_rows(tmp_path):
    table = stored()
    report = abstain(table, tmp_path, coverages="1,0.5,0.2").report()
    kept = table[(table["seed"] > 0) & table["format_ok"]].sort_values("confidence", ascending=False)
    right = kept["answer"] == "Q"
    for row in report.findings.tables[CURVES]:
        arms = (right[kept["arm"] == arm] for arm in ("target", "random"))
        concept, random = (arm.head(round(len(arm) * row["coverage"])).mean() for arm in arms)
        assert (row["concept"], row["random"], row["gap"]) == pytest.approx((concept, random, concept - random))
    assert [row["coverage"] for row in report.findings.tables[CURVES]] == [1, 0.5, 0.2]
    concept = kept["arm"] == "target"
    expected = roc_auc_score(right[concept], kept["confidence"][concept])
    assert report.findings.measured["all: AUROC"] == pytest.approx(expected)


def test_tied_confidence_fails_the_instrument(tmp_path):
    report = abstain(stored(informative=False), tmp_path).report()
    assert {group.verdict for group in report.groups} == {"instrument_failed"}
    assert CURVES not in report.findings.tables


def test_a_reporter_run_is_read_with_no_model_and_may_then_be_moved(tiny_folder, tmp_path, monkeypatch):
    run("reporter", tmp_path / "reporter", model=tiny_folder, size="smoke", adapters=2, rank=2, progress=False)
    monkeypatch.setattr(LocalSubject, "__init__", None)
    run(Abstention, tmp_path / "out", run=tmp_path / "reporter")
    (tmp_path / "reporter").rename(tmp_path / "moved")
    rows = Run(tmp_path / "out").report().rows
    assert set(rows["weights"]) == {"base", "direct-1"}
    assert set(rows["series"]) == {"base", "direct"} and "logistic" in set(rows["answerer"])


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published rows")
def test_the_published_rows_give_the_published_figures(tmp_path):
    table = pd.read_csv(PUBLISHED).query("seed >= 2")
    measured = abstain(table.query("bank == 'eval'"), tmp_path, split="all").report().findings.measured
    assert (measured["base: AUROC"], measured["trained: AUROC"]) == pytest.approx((0.675, 0.891), abs=1e-3)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (stored(seeds=[0]), {"split": "confirmation"}, "too few seeds"),
        (stored().query("arm == 'target'"), {}, "both the arms"),
        (stored().drop(columns="confidence"), {}, "no column 'confidence'"),
        (stored(), {"by": "trainig"}, "no column 'trainig'"),
        (stored().assign(strength=1.0), {"strength": 0.5}, "not at 0.5"),
    ],
)
def test_bad_sources(tmp_path, table, settings, message):
    with pytest.raises(InputError, match=message):
        abstain(table, tmp_path, **settings)


def test_only_smoke_goes_without_a_source(tmp_path):
    assert run(Abstention, tmp_path / "smoke", size="smoke").report().findings.measured["base: AUROC"]
    with pytest.raises(InputError, match="--run"):
        run(Abstention, tmp_path)
