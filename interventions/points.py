"""Where in the model: layers and sites, as points that sort in the order the model reaches them."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from jaxtyping import Int

from interventions.errors import InterventionError

Site: TypeAlias = Literal["residual", "attention", "mlp", "embedding"]
Sites: TypeAlias = Site | Iterable[Site]
Layers: TypeAlias = int | Iterable[int] | Literal["all"] | None
Indices = Int[np.ndarray, " n"]


class Part(IntEnum):
    STREAM = 0
    ATTENTION = 1
    MLP = 2


class Point(NamedTuple):
    """The stream entering a block, or what one of its parts adds. Layer L's residual is the stream entering L + 1."""

    block: int
    part: Part = Part.STREAM

    def __str__(self) -> str:
        if self.part is Part.STREAM:
            return str(self.block - 1) if self.block else "embedding"
        return f"{self.block}.{self.part.name.lower()}"


def as_sites(site: Sites) -> Site | tuple[Site, ...]:
    sites = tuple(dict.fromkeys(site)) if isinstance(site, Iterable) and not isinstance(site, str) else (site,)
    if not sites or not all(name in get_args(Site) for name in sites):
        raise InterventionError(f"site={site!r} is unknown: use one or more of {', '.join(get_args(Site))}")
    return sites[0] if len(sites) == 1 else sites


def as_layers(layer: Layers) -> int | tuple[int, ...] | Literal["all"] | None:
    if layer is None or (isinstance(layer, str) and layer == "all"):
        return layer
    values = layer.tolist() if hasattr(layer, "tolist") else layer
    layers = tuple(values) if isinstance(values, Iterable) else (values,)
    if not layers or not all(isinstance(index, Integral) and not isinstance(index, bool) for index in layers):
        raise InterventionError(f'layer={layer!r} names no layer: give an integer, a list of them, or "all"')
    return int(layers[0]) if len(layers) == 1 else tuple(map(int, layers))


def layer_index(layer: int, depth: int) -> int:
    if not -depth <= layer < depth:
        raise InterventionError(f"layer {layer} is out of range: the model has layers 0 to {depth - 1}")
    return layer % depth


def points(layer: Layers, site: Sites, depth: int) -> list[Point]:
    """The embedding first, then each layer in the order given, with its sites in the order given."""
    sites = [site] if isinstance(site, str) else list(site)
    layers = range(depth) if isinstance(layer, str) else [layer] if isinstance(layer, int) else layer or []
    found = [Point(0)] if "embedding" in sites else []
    for index in (layer_index(index, depth) for index in layers):
        at_site = {
            "residual": Point(index + 1),
            "attention": Point(index, Part.ATTENTION),
            "mlp": Point(index, Part.MLP),
        }
        found += [at_site[name] for name in sites if name != "embedding"]
    return found
