"""Planning: from rows to the distinct states that they need. There is no model in here.

Each token gets a key, made of its id and the edits on it so far. Rows sorted by their keys list a prefix tree in
depth-first order, and each node of that tree is one distinct state. Lower blocks have seen fewer edits, so their tree
is smaller: the blocks are cut into stages wherever the tree grows, and each stage starts from the states of the last.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from interventions.engine.rows import Row
from interventions.placement import Action, Program, program
from interventions.points import Indices, Point

# A stage of its own must save this share of the nodes to be worth another pass.
_WORTH_A_STAGE = 0.03
# Rows in a group are also limited by their tokens, shared or not, since each has an index array.
_TOKENS_PER_NODE = 128


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order, so that node j is an ancestor of node i just when j < i < ends[j]."""

    tokens: Indices
    positions: Indices
    ends: Indices
    paths: list[Indices]
    """For each row, the node of each of its tokens."""
    shared: list[int]
    """For each row, how many of its first nodes belong to another row."""

    def __len__(self) -> int:
        return len(self.tokens)

    def chunks(self, size: int) -> Iterator[tuple[slice, Indices]]:
        """Runs of nodes, each with all the nodes that it may attend to: its first node's ancestors, then itself."""
        visible = np.arange(0)
        for start, stop in pairwise(np.linspace(0, len(self), -(-len(self) // size) + 1, dtype=int).tolist()):
            visible = np.concatenate([visible[self.ends[visible] > start], np.arange(start, stop)])
            yield slice(start, stop), visible


@dataclass(frozen=True)
class Stage:
    blocks: range
    tree: Tree
    program: Program
    sources: Indices | None
    """For each node, the node of the stage before whose state it starts from."""


class _Keys:
    """Per-token keys of some rows, refined as edits are taken in, block by block."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._keys = [np.array(row.ids, dtype=np.int64) for row in rows]
        self._taken = [0] * len(rows)
        self._histories: dict[tuple[int, Point, Action], int] = {}

    def through(self, block: int) -> list[Indices]:
        """Keys that take in every edit up to and inside this block. The id stays in the low half of each."""
        for index, (row, keys) in enumerate(zip(self._rows, self._keys, strict=True)):
            for placement in row.placements[self._taken[index] :]:
                if placement.point.block > block:
                    break
                self._taken[index] += 1
                positions = placement.chosen.positions(len(keys))
                before = keys[positions] >> 32
                for history in set(before.tolist()):
                    step = (history, placement.point, placement.action)
                    after = self._histories.setdefault(step, len(self._histories) + 1)
                    keys[positions[before == history]] += (after - history) << 32
        return self._keys


def _common_prefix(first: Indices, second: Indices) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


def _in_order(keys: Sequence[Indices]) -> list[int]:
    return sorted(range(len(keys)), key=lambda index: keys[index].tobytes())


def build_tree(keys: Sequence[Indices]) -> Tree:
    paths, shared = [np.arange(0)] * len(keys), [0] * len(keys)
    order, previous, count, counts = _in_order(keys), None, 0, []
    for index in order:
        inherited = np.arange(0) if previous is None else paths[previous][: _common_prefix(keys[previous], keys[index])]
        new = len(keys[index]) - len(inherited)
        paths[index], shared[index] = np.concatenate([inherited, np.arange(count, count + new)]), len(inherited)
        previous, count = index, count + new
        counts.append(count)
    ends = np.empty(count, dtype=np.int64)
    for index, end in zip(order, counts, strict=True):
        ends[paths[index]] = end
    tokens = np.concatenate([keys[index][shared[index] :] for index in order]) & 0xFFFFFFFF
    positions = np.concatenate([np.arange(shared[index], len(keys[index])) for index in order])
    return Tree(tokens, positions, ends, paths, shared)


def _trees(rows: Sequence[Row], last: Point) -> list[tuple[range, Tree]]:
    edited = {placement.point.block for row in rows for placement in row.placements}
    keys, smallest = _Keys(rows), 0
    starts: list[tuple[int, Tree]] = []
    for block in sorted({0} | {block for block in edited if block <= last.block}):
        tree = build_tree(keys.through(block))
        # A larger tree is right for the blocks below it too.
        if starts and len(tree) <= smallest * (1 + _WORTH_A_STAGE):
            starts[-1] = (starts[-1][0], tree)
        else:
            starts.append((block, tree))
            smallest = len(tree)
    stops = [block for block, _ in starts[1:]] + [blocks_needed(last)]
    return [(range(start, stop), tree) for (start, tree), stop in zip(starts, stops, strict=True)]


def blocks_needed(last: Point) -> int:
    return last.block + bool(last.part)


def stages(rows: Sequence[Row], last: Point) -> list[Stage]:
    """The stages that bring these rows to the point `last`. The final one may have edits but no blocks."""
    found: list[Stage] = []
    trees = _trees(rows, last)
    for blocks, tree in trees:
        stop = last.block + 1 if tree is trees[-1][1] else blocks.stop
        owned = (
            [
                (placement, path[(positions := placement.chosen.positions(len(path)))[positions >= shared]])
                for placement in row.placements
                if blocks.start <= placement.point.block < stop
            ]
            for row, path, shared in zip(rows, tree.paths, tree.shared, strict=True)
        )
        sources = None
        if found:
            sources = np.empty(len(tree), dtype=np.int64)
            sources[np.concatenate(tree.paths)] = np.concatenate(found[-1].tree.paths)
        found.append(Stage(blocks, tree, program(owned), sources))
    return found


def work(plan: Sequence[Stage]) -> int:
    """Tokens times blocks."""
    return sum(len(stage.blocks) * len(stage.tree) for stage in plan)


def groups(rows: Sequence[Row], budget: int) -> list[list[int]]:
    """Rows that share the most, together, in groups that hold at most about `budget` states at once."""
    last = max(row.last_point for row in rows)
    keys = _Keys(rows).through(last.block)
    by_history = _cut(rows, keys, _in_order(keys), budget)
    if len(by_history) == 1 or not any(row.placements for row in rows):
        return by_history
    # Where edits start early in the prompt, rows have more in common below the edit than above it.
    by_text = _cut(rows, keys, sorted(_in_order(keys), key=lambda index: rows[index].ids), budget)

    def cost(grouping: list[list[int]]) -> int:
        trees = (_trees([rows[index] for index in group], last) for group in grouping)
        return sum(len(blocks) * len(tree) for plan in trees for blocks, tree in plan)

    return min(by_history, by_text, key=cost)


def _cut(rows: Sequence[Row], keys: Sequence[Indices], order: Sequence[int], budget: int) -> list[list[int]]:
    found: list[list[int]] = []
    held = 0.0
    for index in order:
        length = len(keys[index])
        overhead = sum(len(read.positions) for read in rows[index].reads) + length / _TOKENS_PER_NODE
        held += length + overhead - (_common_prefix(keys[found[-1][-1]], keys[index]) if found else 0)
        if not found or held > budget:
            found.append([])
            held = length + overhead
        found[-1].append(index)
    return found


def batches(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Rows of like length, in padded batches of at most `budget` tokens, or of one row."""
    found: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not found or lengths[found[-1][0]] * (len(found[-1]) + 1) > budget:
            found.append([])
        found[-1].append(index)
    return found
