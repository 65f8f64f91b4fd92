"""The two key-value caches that the engine hands to a model in place of its own."""

from __future__ import annotations

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding, pad
from transformers.cache_utils import Cache, DynamicLayer

States = Float[Tensor, "row head token size"]


class AncestorCache(Cache):
    """For running a tree chunk by chunk: after each chunk it keeps only the nodes that the next can attend to."""

    def __init__(self, archive: bool) -> None:
        super().__init__(layers=[])
        self.keep = torch.arange(0)
        self._kept: dict[int, tuple[States, ...]] = {}
        self.archive: dict[int, list[tuple[States, States]]] | None = {} if archive else None
        """Every node's keys and values, by block, if decoding is to follow."""

    def update(self, key_states: States, value_states: States, layer_idx: int, *args: Any, **kwargs: Any) -> Any:
        both: tuple[States, ...] = (key_states, value_states)
        if self.archive is not None:
            self.archive.setdefault(layer_idx, []).append((key_states, value_states))
        if kept := self._kept.pop(layer_idx, None):
            both = tuple(torch.cat(pair, dim=-2) for pair in zip(kept, both, strict=True))
        if len(self.keep):
            self._kept[layer_idx] = tuple(part.index_select(-2, self.keep.to(part.device)) for part in both)
        return both


class ReservedLayer(DynamicLayer):
    """One block's cache for decoding, forked from a tree, with room reserved so that a step copies nothing."""

    def __init__(self, keys: States, values: States, nodes: Int[Tensor, "row token"], room: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.is_initialized, self.device = True, keys.device
        nodes = pad(nodes, (0, room)).to(keys.device)
        # Copying whole rows of a matrix is several times faster than indexing in the middle of a tensor.
        heads, count = keys.shape[1:3]
        rows = nodes[:, None] + count * torch.arange(heads, device=nodes.device)[:, None]
        self._buffers = [embedding(rows, part.reshape(heads * count, -1)) for part in (keys, values)]
        self._show(nodes.shape[1] - room)

    def _show(self, length: int) -> None:
        self.keys, self.values = (buffer[:, :, :length] for buffer in self._buffers)

    def update(self, key_states: States, value_states: States, *args: Any, **kwargs: Any) -> Any:
        start = self.get_seq_length()
        stop = start + key_states.shape[-2]
        for buffer, new in zip(self._buffers, (key_states, value_states), strict=True):
            buffer[:, :, start:stop] = new
        self._show(stop)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        length = self.get_seq_length()
        self._buffers = [buffer.index_select(0, beam_idx.to(buffer.device)) for buffer in self._buffers]
        self._show(length)
