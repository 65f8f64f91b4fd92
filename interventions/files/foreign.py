"""Directions from what other research code saves: bare vectors, records, and dicts by layer or by name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from interventions.digest import digest
from interventions.directions.direction import Direction, as_floats
from interventions.errors import InterventionError

Rows = Literal["layers", "directions"]

_VECTOR = ("vector", "direction", "steering_vector", "vectors", "directions", "steering_vectors")
_LAYER = ("layer", "layer_idx", "layer_index")
_MODEL = ("model_name", "model", "model_id")
_NAME = ("name", "concept", "concept_name")
_LAYER_KEY = re.compile(r"(?:(?:layers?|blocks?|direction)[._ ]?)?(-?\d{1,4})", re.IGNORECASE)
_MAX_DEPTH = 4
_MAX_VALUES = 2**28


class _Known(NamedTuple):
    """What the levels above have said of a vector."""

    name: str
    layer: int | None = None
    model: str | None = None
    is_named: bool = False
    depth: int = 0


@dataclass(frozen=True)
class Importer:
    path: Path
    hidden_states: bool
    rows: Rows | None

    def directions(self, content: Any) -> list[Direction]:
        found = list(self._walk(content, _Known(self.path.stem)))
        if not found:
            raise InterventionError("holds no vector that is not zero")
        if self.hidden_states and all(each.layer is None for each in found):
            raise InterventionError(
                "records no layer to convert from hidden_states; give the layer as a block's output"
            )
        return [self._renumbered(each) for each in found] if self.hidden_states else found

    def _walk(self, value: Any, known: _Known) -> Iterator[Direction]:
        if known.depth > _MAX_DEPTH:
            raise InterventionError("is nested too deeply to be a file of vectors")
        known = known._replace(depth=known.depth + 1)
        if isinstance(value, Mapping):
            yield from self._mapping(value, known)
        elif isinstance(value, list | tuple) and value and all(isinstance(each, Mapping) for each in value):
            for each in value:
                yield from self._walk(each, known)
        elif _is_array(value):
            yield from self._array(value, known)

    def _mapping(self, content: Mapping[Any, Any], known: _Known) -> Iterator[Direction]:
        if (layer := _field(content, _LAYER)) is not None:
            known = known._replace(layer=_as_layer(layer))
        if isinstance(model := _field(content, _MODEL), str):
            known = known._replace(model=model)
        if isinstance(name := _field(content, _NAME), str):
            known = known._replace(name=name, is_named=True)
        held = {key: value for key, value in content.items() if isinstance(value, Mapping) or _is_array(value)}
        if (vector := _field(held, _VECTOR)) is not None:
            yield from self._walk(vector, known)
            return
        layers = {key: _LAYER_KEY.fullmatch(str(key)) for key in held}
        if all(layers.values()):
            for layer, key in sorted(
                ((int(match[1]), key) for key, match in layers.items() if match), key=lambda x: x[0]
            ):
                yield from self._layer(held[key], known._replace(layer=layer))
            return
        for key, value in held.items():
            name = f"{known.name}/{key}" if known.is_named else str(key)
            yield from self._walk(value, known._replace(name=name, is_named=True))

    def _layer(self, value: Any, known: _Known) -> Iterator[Direction]:
        # Vectors for every layer hold zeros where there is nothing to steer.
        if isinstance(value, Mapping) or _as_tensor(value, known.name).any():
            yield from self._walk(value, known)

    def _array(self, value: Any, known: _Known) -> Iterator[Direction]:
        array = _as_tensor(value, known.name)
        if array.dim() == 1:
            source = {"method": "imported", "file": self.path.name, "digest": digest(array)}
            yield Direction(array, known.name, known.layer, known.model, source)
        elif array.dim() != 2:
            raise InterventionError(f"{known.name!r} has shape {list(array.shape)}, which is not a vector or a matrix")
        elif self.rows == "layers" and known.layer is None:
            for layer, row in enumerate(array):
                yield from self._layer(row, known._replace(layer=layer, depth=0))
        elif self.rows == "directions":
            for index, row in enumerate(array):
                yield from self._array(row, known._replace(name=f"{known.name}_{index}"))
        else:
            choices = "'layers' or 'directions'" if known.layer is None else "'directions'"
            raise InterventionError(f"{known.name!r} is a matrix of shape {list(array.shape)}; set rows to {choices}")

    @staticmethod
    def _renumbered(direction: Direction) -> Direction:
        source = {**direction.source, "hidden_states": direction.layer}
        if direction.layer == 0:
            # The embedding is no block's output, and -1 would mean the last block.
            return replace(direction, name=f"{direction.name}@embedding", layer=None, source=source)
        # Counted from the end, the two conventions agree.
        return replace(direction, layer=direction.layer and direction.layer - (direction.layer > 0), source=source)


def _field(content: Mapping[Any, Any], names: tuple[str, ...]) -> Any:
    return next((content[name] for name in names if name in content), None)


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, float) or getattr(each, "ndim", 0) > 0 for each in value)
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


def _as_layer(value: Any) -> int:
    text = str(value.item() if getattr(value, "shape", None) in ((), (1,)) else value)
    if not re.fullmatch(r"-?\d{1,4}(\.0)?", text):
        raise InterventionError(f"its layer is {text!r:.60}, which is not one whole number")
    return int(float(text))


def _as_tensor(value: Any, name: str) -> Tensor:
    """Without axes of length one."""
    if isinstance(value, list | tuple) and not isinstance(value[0], float):
        rows = [_as_tensor(row, name) for row in value]
        if len({row.shape for row in rows}) > 1:
            raise InterventionError(f"the vectors of {name!r} differ in shape")
        value = torch.stack(rows)
    if isinstance(value, Tensor):
        if not value.is_floating_point() or value.layout != torch.strided or value.numel() > _MAX_VALUES:
            raise InterventionError(
                f"{name!r} is not a dense vector of floats: it is {value.dtype} {list(value.shape)}"
            )
        value = value.detach()
    elif isinstance(value, np.ndarray) and value.dtype.kind != "f":
        raise InterventionError(f"{name!r} is not a vector of floats: it is {value.dtype} {list(value.shape)}")
    return as_floats(value, repr(name)).squeeze()
