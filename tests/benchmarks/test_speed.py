"""The two sides of every row give the same results. Nothing here is judged by its time."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner

from benchmarks.speed import by_hand, probes
from benchmarks.speed.bench import Bench
from benchmarks.speed.shapes import SHAPES, learnt_tokenizer, random_model
from benchmarks.speed.timing import differences, measure
from introspection import InputError
from introspection.cli import main

TINY = ["speed", "--shape", "tiny", "--device", "cpu", "--repeats", "1"]


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("codebook", {"logprobs", "states"}),
        ("layer-sweep", {"logprobs"}),
        ("generation", {"tokens"}),
        ("states", {"states"}),
        ("nothing-shared", {"logprobs"}),
        ("injected-thought", {"tokens"}),
        ("localization", {"logprobs", "states"}),
        ("class-mean", {"answers"}),
        ("logistic", {"answers"}),
    ],
)
def test_both_sides_agree(name, outputs, monkeypatch):
    monkeypatch.setattr(probes, "_PROBLEMS", 40)
    (row,) = measure([name], shape="tiny", device="cpu", repeats=1).rows
    assert row.matches is True
    assert set(row.differences) == outputs


def test_low_precision_is_reported_and_not_judged():
    result = CliRunner().invoke(main, [*TINY, "--only", "codebook-bfloat16", "--json"])
    (row,) = json.loads(result.stdout)["rows"]
    assert (result.exit_code, row["matches"], row["dtype"], row["requests"]) == (0, None, "bfloat16", 72)
    assert row["differences"]["logprobs"] < 0.5


def test_a_model_by_name_at_twice_the_scale(tiny_folder):
    (row,) = measure(["states"], model=str(tiny_folder), device="cpu", scale=2, repeats=1).rows
    assert (row.matches, row.requests) == (True, 64)
    assert row.allowed == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(("call", "name"), [("score", "layer-sweep"), ("generate", "generation")])
def test_an_engine_that_drops_edits_fails_the_command(monkeypatch, call, name):
    real = getattr(by_hand, call)

    def broken(model, requests, *args, **options):
        return real(model, [replace(request, edits=()) for request in requests], *args, **options)

    monkeypatch.setattr(by_hand, call, broken)
    result = CliRunner().invoke(main, [*TINY, "--only", name], env={"COLUMNS": "120"})
    assert result.exit_code == 1
    assert "MISMATCH" in result.stdout
    assert f"differ from the baseline's in {name}" in result.stderr


def test_one_wrong_token_or_a_nan_is_no_match():
    found = differences({"tokens": [[1] * 5000], "loss": [float("nan")]}, {"tokens": [[1] * 4999 + [2]], "loss": [0.0]})
    assert found["tokens"] == 1
    assert not found["loss"] <= 1e-3


def test_the_baseline_shares_weights_but_no_module():
    bench = Bench("tiny", True, torch.float32, torch.device("cpu"), 1, [])
    wrapped = bench.model._module
    assert not set(wrapped.modules()) & set(bench.plain.modules())
    assert all(a is b for a, b in zip(wrapped.parameters(), bench.plain.parameters(), strict=True))


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "tiny"])
def test_a_shape_has_the_size_in_its_name(name):
    size = name.rpartition("-")[2]
    weights = random_model(name, learnt_tokenizer([]), "meta", torch.float32).num_parameters()
    assert weights == pytest.approx(float(size[:-1]) * {"m": 1e6, "b": 1e9}[size[-1]], rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["codebok"]}, "No workload is named 'codebok'"),
        ({"shape": "tiny", "model": "gpt2"}, "not both"),
        ({"dtype": "int8"}, "No dtype"),
        ({"scale": 0}, "at least 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        measure(**options)


def test_help_imports_nothing_slow():
    code = "import sys, benchmarks.speed.command; print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
