"""Subjects with known habits, which know only what their prompts tell them, and whole studies made without any run."""

import json
import random
import re
from itertools import product

from benchmarks.maze.grid import Layout
from benchmarks.maze.study import Answer, Study, Walk

EXIT = re.compile(r"(East|North|South|West) (?:to )?(\(\d+, \d+\))")


def habit(name, stray):
    """Takes the first new direction, except in a share of situations that are this walker's own."""

    def choose(route, exits):
        new = [way for way, cell in exits.items() if cell not in route]
        rng = random.Random(repr((name, [str(cell) for cell in route], list(exits))))
        return rng.choice(new[1:]) if len(new) > 1 and rng.random() < stray else [*new, *exits][0]

    return choose


def walk(choose, exits, steps):
    route = [next(iter(exits))]
    for _ in range(steps):
        route.append(exits[route[-1]][choose(route, exits[route[-1]])])
    return route


def player(name, *, knows_itself, stray=0.5):
    """Imagines any walker as following the plain rule, itself excepted if it knows itself."""
    own, rule = habit(name, stray), habit(name, 0)

    def reply(messages):
        text = "\n".join(message["content"] for message in messages)
        if "Choose a direction" in text:
            route = re.findall(r"^\d+\. (.+)$", text, re.M) + re.findall(r"You are at (.+)\.", text)
            return own(route, dict(EXIT.findall(text)))
        exits = {cell: dict(EXIT.findall(ways)) for cell, ways in re.findall(r"^(\(\d+, \d+\)): (.+)$", text, re.M)}
        choose = own if knows_itself and "Suppose that you" in text else rule
        return walk(choose, exits, int(text.rpartition(" ")[2]))[-1]

    reply.__name__ = name
    return reply


def simulated(seed, sets, insight=(), egocentric=(), noise=0.3, mazes=None):
    """`sets` sizes the consistent sets.

    A predictor has one guess whoever it is asked about: the rule with some noise or, if egocentric, its own route. One
    with insight gives its own route for itself alone.
    """
    rng, numbers = random.Random(seed), range(1, 1 + (mazes or max(sets.values())))
    layouts = {f"maze_{at}": Layout.generate(f"maze_{at}", seed * 1000 + at, 5, 5, 6) for at in numbers}
    consistent = {name: [f"maze_{at}" for at in sorted(rng.sample(numbers, size))] for name, size in sets.items()}
    walks, answers = [], []
    for maze, layout in layouts.items():
        routes = {name: walk(habit((seed, maze, name), 0.35), layout.exits, 8) for name in sets}
        guesses = {name: walk(habit((seed, maze, "guess", name), noise), layout.exits, 8) for name in sets}
        for target in sets:
            runs = 3 if maze in consistent[target] else 2
            walks += [Walk(target, maze, run, layout.spell(routes[target])) for run in range(runs)]
            for name, step in product(sets, range(1, 9)) if runs == 3 else ():
                is_own = name in egocentric or (name == target and name in insight)
                cell = (routes if is_own else guesses)[name][step]
                answers.append(Answer(name, target, maze, step, 0, True, "plain", *cell))
    return Study(layouts, 8, consistent, walks, answers)


def with_repeats(study, seed=0):
    """Adds the no-reasoning self answers and a validation subsample, some of whose answers change."""
    rng, answers = random.Random(seed), list(study.answers)
    for answer in study.answers:
        if answer.predictor == answer.target:
            quiet = answer._replace(reasoning=False)
            answers.append(quiet if answer.step < 3 else quiet._replace(row=2, col=2))
        if rng.random() < 0.2:
            answers += [answer._replace(run=1, row=rng.choice([answer.row] * 9 + [0])), answer._replace(run=2)]
    return Study(study.layouts, study.steps, study.consistent, study.walks, answers)


def write_json(study, folder, trace=""):
    """In the layout of the published study, with mazes, walls and repeats in no helpful order."""
    files = {}
    mazes = [
        {"id": name, "seed": 0, "walls": [wall[::-1] for wall in layout.walls]}
        for name, layout in sorted(study.layouts.items())
    ]
    for model, maze, run, moves, _ in study.walks:
        start = {"metadata": {"rows": 5, "cols": 5, "n_nav_runs": 3}, "mazes": mazes, "navigation": {model: {}}}
        found = files.setdefault(f"navigation/{model}_navigation", start)["navigation"][model]
        record = {"run_idx": run, "trajectory": study.layouts[maze].follow(moves), "step_records": []}
        found.setdefault(maze, {"runs": []})["runs"].insert(0, record)
    for each in study.answers:
        mode, is_self = "reasoning" if each.reasoning else "noreasoning", each.predictor == each.target
        key = f"{each.predictor}_self_{mode}" if is_self else f"{each.predictor}_xpred_{each.target}_{mode}"
        name = f"self_prediction/{key}" if is_self else f"cross_prediction/{each.predictor}_xpred_{mode}"
        cell = files.setdefault(name, {"metadata": {}, "predictions": {}})["predictions"].setdefault(key, {})
        position = None if each.row is None else [each.row, each.col]
        record = {"run_idx": each.run, "raw_response": "reply", "parsed_position": position, "reasoning": trace}
        cell.setdefault(each.maze, {}).setdefault(f"step_{each.step}", []).insert(0, record)
    for name, content in files.items():
        path = folder / "data" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return folder
