"""The Python blocks of each page run in order, in one namespace, in an empty folder."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def code_of(page):
    """The page with its prose blanked, so that a traceback's line numbers are the page's."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


PAGES = [page for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")]) if code_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path_factory, tmp_path, monkeypatch):
    # nnsight reads the source of a `with` block, so the code has to be in a file.
    script = tmp_path_factory.mktemp("page") / f"{page.stem}.py"
    script.write_text(code_of(page), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
