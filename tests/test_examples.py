"""Every script in examples/ runs to its end, on a small model where it takes one."""

import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_example_runs(script, tiny_folder, tmp_path, monkeypatch, capsys):
    source, options = script.read_text(encoding="utf-8"), {"--model": str(tiny_folder), "--size": "smoke"}
    arguments = [part for option in options.items() if f'"{option[0]}"' in source for part in option]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ending:
        assert not ending.code
    assert capsys.readouterr().out or any(tmp_path.iterdir()), "it neither printed nor wrote anything"
