"""A numeric check that the modules taken for attention and the MLP really are what a block adds to the stream."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from interventions.errors import InterventionError
from interventions.models.bridge import Model, call_unseen, evaluating, layout, module_of
from interventions.points import Part, Point


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Whether every row is equal up to the rounding that a model in this dtype builds up."""
    found, expected = found.float().cpu(), expected.float().cpu()
    tolerance = 1e-3 if dtype.itemsize >= 4 else 0.1
    if found.shape != expected.shape:
        return False
    return bool(((found - expected).norm(dim=-1) <= tolerance * expected.norm(dim=-1)).all())


def sample_ids(vocabulary: int, count: int) -> tuple[int, ...]:
    """Varied ordinary tokens for a self-check."""
    return tuple((300 + 37 * index) % vocabulary for index in range(count))


def require_branches(model: Model, points: Iterable[Point]) -> None:
    """Refuses the attention and MLP sites unless `input + attention + mlp == output` in every block."""
    found, root = layout(model), module_of(model)
    if found.branches_checked or all(point.part is Part.STREAM for point in points):
        return
    seen: dict[Point, Tensor] = {}

    def record(point: Point, _module: Any, args: Any, kwargs: Any, output: Any) -> None:
        value = (args or [kwargs["hidden_states"]]) if point == Point(0) else output
        states = value if isinstance(value, Tensor) else value[0]
        seen[point] = states.to("cpu", torch.float32, copy=True).reshape(-1, found.width) * found.multiplier(point)

    # Plain hooks, because this may run inside a user's trace, where another trace cannot.
    with evaluating(model), ExitStack() as hooks:
        for point in [Point(block, part) for block in range(found.depth) for part in Part] + [found.last]:
            hooks.enter_context(
                found.module(root, point).register_forward_hook(partial(record, point), with_kwargs=True)
            )
        call_unseen(model, input_ids=torch.tensor([sample_ids(found.vocabulary, 4)], device=model.device))
    for block in range(found.depth):
        parts = [seen.get(Point(block, part)) for part in Part]
        total = sum(part for part in parts if part is not None)
        if any(part is None for part in parts) or not agree(torch.as_tensor(total), seen[Point(block + 1)], root.dtype):
            raise InterventionError(
                f"block {block} of {type(root).__name__} is not its input plus attention plus MLP, so those sites "
                'cannot be edited or read; use site="residual"'
            )
    found.branches_checked = True
