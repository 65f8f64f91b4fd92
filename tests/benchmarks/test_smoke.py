"""Every installed benchmark runs at its smoke size on a real model, through the command."""

import json

import pytest
from click.testing import CliRunner

import introspection
from introspection.cli import main


def introspect(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("name", introspection.list_benchmarks())
def test_smoke(name, tmp_path):
    out = tmp_path / name
    printed = introspect("run", name, "--size", "smoke", "--out", out, "--json")
    report = json.loads(printed)
    assert report == json.loads(introspect("report", out, "--json"))
    assert (out / "report.html").stat().st_size
    assert report.get("groups") or report["verdicts"]
    for group in report.get("groups", ()):
        assert group["verdict"] != "model_wins" or len(group["answerers"]) > 1
