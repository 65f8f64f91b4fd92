"""The planner, with no model, against listing every prefix by brute force."""

import random

import numpy as np
import pytest

from interventions.engine import plan
from interventions.engine.rows import Read, Row
from interventions.placement import Action, Chosen, Placement
from interventions.points import Part, Point

LAST = Point(4)
ACTIONS = [Action(None), Action(None)]


def random_rows(seed):
    rng, rows = random.Random(seed), []
    for _ in range(rng.randint(1, 12)):
        ids = tuple(rng.choices([0, 1, 256], [6, 1, 1], k=rng.randint(1, 8)))
        points = sorted(Point(rng.randrange(4), rng.choice(list(Part))) for _ in range(rng.randint(0, 3)))
        chosen = [Chosen(np.array(rng.sample(range(len(ids)), min(len(ids), 2))), len(ids), 0) for _ in points]
        placements = tuple(map(Placement, points, rng.choices(ACTIONS, k=3), chosen))
        rows.append(Row(ids, placements, (Read(LAST, np.array([len(ids) - 1])),)))
    return rows


def edits_at(row, position, blocks):
    here = [each for each in row.placements if position in each.chosen.in_prompt and each.point.block in blocks]
    return tuple((each.point, each.action) for each in here)


def history(row, position, blocks):
    """All that a token's state depends on after these blocks."""
    return tuple((row.ids[at], edits_at(row, at, range(blocks.stop))) for at in range(position + 1))


@pytest.mark.parametrize("seed", range(40))
def test_stages_hold_each_distinct_state_once_and_edit_it_once(seed, monkeypatch):
    monkeypatch.setattr(plan, "_WORTH_A_STAGE", 0)
    rows = random_rows(seed)
    stages = plan.stages(rows, LAST)
    assert [block for stage in stages for block in stage.blocks] == [0, 1, 2, 3]
    for below, stage in zip([None, *stages], stages, strict=False):
        nodes = {}
        for index, (row, path) in enumerate(zip(rows, stage.tree.paths, strict=True)):
            assert stage.tree.tokens[path].tolist() == list(row.ids)
            assert stage.tree.positions[path].tolist() == list(range(len(path)))
            assert below is None or (stage.sources[path] == below.tree.paths[index]).all()
            for position, node in enumerate(path):
                assert nodes.setdefault(history(row, position, stage.blocks), node) == node
                planned = [
                    (point, action)
                    for point, actions in sorted(stage.program.items())
                    for action, indices in actions
                    for _ in range((indices == node).sum())
                ]
                assert tuple(planned) == edits_at(row, position, stage.blocks)
        assert sorted(nodes.values()) == list(range(len(stage.tree)))
    distinct = sum(
        len({history(row, at, range(block + 1)) for row in rows for at in range(len(row.ids))}) for block in range(4)
    )
    assert plan.work(stages) == distinct


@pytest.mark.parametrize("seed", range(20))
def test_each_node_sees_just_its_ancestors_in_any_chunk(seed):
    tree, size = plan.build_tree([np.array(row.ids) for row in random_rows(seed)]), 1 + seed % 5
    ancestors = {node: path[: at + 1].tolist() for path in tree.paths for at, node in enumerate(path)}
    ran = []
    for nodes, visible in tree.chunks(size):
        assert 0 < nodes.stop - nodes.start <= size
        for node in range(nodes.start, nodes.stop):
            assert [other for other in visible if other <= node < tree.ends[other]] == ancestors[node]
            ran.append(node)
    assert ran == list(range(len(tree)))


@pytest.mark.parametrize("seed", range(20))
def test_groups_and_batches_hold_every_row_once_within_the_budget(seed):
    rows, budget = random_rows(seed), 4 + seed
    lengths = [len(row.ids) for row in rows]
    groups, batches = plan.groups(rows, budget), plan.batches(lengths, budget)
    for grouping in (groups, batches):
        assert sorted(index for group in grouping for index in group) == list(range(len(rows)))
    for group in groups:
        states = {history(rows[index], at, range(4)) for index in group for at in range(lengths[index])}
        assert len(group) == 1 or len(states) <= budget
    assert all(len(batch) == 1 or len(batch) * max(lengths[index] for index in batch) <= budget for batch in batches)
