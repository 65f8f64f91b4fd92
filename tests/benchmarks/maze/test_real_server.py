"""A run against `transformers serve`, which this test starts on loopback and stops."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

import introspection
from benchmarks.maze import prompts
from benchmarks.maze.experiment import Maze
from tests.conftest import SMOL


@pytest.fixture
def url():
    for module in ("fastapi", "uvicorn", "openai"):
        pytest.importorskip(module)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen([Path(sys.executable).with_name("transformers"), "serve", SMOL, *options]) as server:
        try:
            for _ in range(1500):
                assert server.poll() is None, "the server did not start"
                with suppress(ConnectionError):
                    (connection := HTTPConnection("127.0.0.1", port)).connect()
                    connection.close()
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def test_a_served_model_walks_and_is_asked_where(url, tmp_path, smol):
    # The only move is forced, so the maze is consistent whatever this small model says.
    (tmp_path / "hall.csv").write_text("maze,rows,cols,walls\nhall,1,2,\n")
    common = {"model": f"{SMOL}@{url},reasoning=false", "steps": 1, "arms": "none", "validation": 0, "progress": False}
    asked = introspection.run(Maze, tmp_path / "asked", maze_file=tmp_path / "hall.csv", answer_tokens=8, **common)
    assert asked.report().tables["usage"][["task", "asked", "failed"]].to_numpy().tolist() == [["predict", 1, 0]]

    run = introspection.run(Maze, tmp_path / "walked", mazes=1, rows=2, cols=2, walks=1, move_tokens=6, **common)
    turn = prompts.turn(run.report().study.layouts["maze_1"], [(0, 0)])
    messages = introspection.chat(turn, system=prompts.WALK)
    ids = smol.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    new = smol._module.generate(ids, max_new_tokens=6, do_sample=False)[0, ids.shape[1] :]
    move = run.results.trials.iloc[0]
    assert move["reply"] == smol.tokenizer.decode(new, skip_special_tokens=True)
    assert move["input_tokens"] == ids.shape[1]
