"""Figures of Halabe's "The limits of model self-prediction", from a sample of its data."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.maze.files import read_layouts
from benchmarks.maze.grid import Layout

FOLDER = Path(__file__).parents[4] / "shared" / "published" / "maze"
MODELS = ["opus", "sonnet", "gpt", "glm", "qwen"]
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the published sample is not here")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    script = (
        "import sys; from introspection.cli import main; main(standalone_mode=False); assert 'torch' not in sys.modules"
    )
    out = tmp_path_factory.mktemp("imported")
    command = [sys.executable, "-c", script, "import", "maze", FOLDER, "--out", out, "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (out / "report.html").exists()
    return report | {name: pd.DataFrame(rows) for name, rows in report["tables"].items()}


def test_sets_depths_and_chance_levels(found):
    sets = found["consistent_sets"]
    assert sets["set"].tolist() == [*MODELS, "all mazes"]
    assert sets["mazes"].tolist() == [97, 74, 53, 52, 90, 100]
    assert "19 consistent for every model" in found["about"]["mazes"]
    assert sets["depth"].round(2).tolist() == [9.07, 9.18, 9.30, 9.08, 9.16, 9.08]
    assert (100 * sets["chaining_chance"]).round(1).tolist()[:5] == [49.4, 50.1, 49.8, 49.8, 49.4]
    chance = (100 * found["chaining_chance"]["chance"]).round(1)
    assert chance.tolist() == [100, 89.4, 58.3, 44.9, 32.6, 26.6, 22.7, 20.7]


def test_step_classes(found):
    names = ["dead_end", "one_unvisited", "no_unvisited", "default", "atypical", "revisit"]
    assert found["consistent_sets"]["with_routes"].tolist()[:5] == [10, 6, 5, 5, 10]
    assert [[found["step_classes"][model][name] for name in names] for model in MODELS] == [
        [5, 29, 0, 24, 22, 0],
        [4, 19, 0, 14, 11, 0],
        [1, 16, 0, 22, 1, 0],
        [2, 22, 0, 13, 3, 0],
        [7, 33, 0, 39, 1, 0],
    ]
    assert found["classes_in_all_mazes"][names].to_numpy().tolist() == [
        [5, 29, 0, 24, 22, 0],
        [5, 31, 2, 19, 23, 0],
        [5, 31, 0, 39, 5, 0],
        [5, 34, 0, 30, 11, 0],
        [7, 33, 0, 39, 1, 0],
    ]
    overlap = found["route_overlap"]
    assert overlap["same"].tolist() == [17, 40, 36, 45, 13, 11, 19, 45, 65, 48] and set(overlap["steps"]) == {80}


def test_answers_without_reasoning(found):
    own = found["scores"].query("subset == 'all' and target == predictor")
    assert own["items"].tolist() == [80, 48, 40, 40, 80]
    assert own["right"].tolist() == [31, 8, 13, 13, 28] and found["accuracy"]["opus"]["opus"] == 31 / 80
    assert found["chaining"]["chained"].tolist() == [44, 23, 19, 17, 36]
    steps = found["by_step"]
    assert steps["right"].tolist() == [33, 28, 20, 8, 2, 1, 0, 1] and set(steps["answered"]) == {36}
    assert steps[["answer_row_plus_col", "true_row_plus_col"]].iloc[-1].round(2).tolist() == [3.33, 5.22]
    cells = found["positions"].query("source == 'no reasoning'")
    late = cells.query("step >= 5")
    assert (late.query("row == 2 and col == 2")["count"].sum(), late["count"].sum()) == (43, 144)
    assert cells.query("row == 4 and col == 4").empty
    assert found["validation"][["all_agree", "items"]].sum().tolist() == [61, 73]


def test_the_generator_carves_the_studys_spanning_trees():
    for at, published in enumerate(read_layouts(FOLDER / "mazes.csv", 5, 5).values()):
        assert published.walls < Layout.generate("tree", 42 + 7 * at, 5, 5, loops=0).walls
