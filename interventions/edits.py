"""The built-in edits. Each computes in at least float32 and gives back the dtype that it was handed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, wraps
from numbers import Real
from typing import Any, Literal, TypeVar, get_args

import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor
from torch.linalg import vector_norm

from interventions.directions.direction import Direction, DirectionLike, as_floats, unit
from interventions.errors import InterventionError
from interventions.operations import Edit

Scale = Literal["vector", "unit", "residual", "mean_residual"]
_E = TypeVar("_E", bound=Edit)


def widened(h: Tensor) -> Tensor:
    return h.to(torch.promote_types(h.dtype, torch.float32))


def _in_full_precision(transform: Callable[[_E, Tensor], Tensor]) -> Callable[[_E, Tensor], Tensor]:
    @wraps(transform)
    def wrapped(self: _E, h: Tensor) -> Tensor:
        return transform(self, widened(h)).to(h.dtype)

    return wrapped


def _number(value: Any, name: str) -> Any:
    if isinstance(value, Tensor) and value.numel() == 1 and value.isfinite():
        return value if value.requires_grad else value.item()
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InterventionError(f"{name} must be a finite number, not {value!r:.60}")
    return float(value)


@dataclass(frozen=True)
class _AlongDirection(Edit):
    direction: DirectionLike

    def __post_init__(self) -> None:
        self._set(direction=Direction.of(self.direction))
        if self.layer is None:
            self._set(layer=self._direction.layer)
        super().__post_init__()

    @property
    def _direction(self) -> Direction:
        return Direction.of(self.direction)

    @property
    def width(self) -> int:
        return self._direction.width

    @cached_property
    def _fixed_unit(self) -> Tensor:
        return self._direction.unit

    def _unit(self, like: Tensor) -> Tensor:
        learned = self._direction.vector.requires_grad
        return (self._direction.unit if learned else self._fixed_unit).to(like)


@dataclass(frozen=True, kw_only=True)
class AddDirection(_AlongDirection):
    """`h + strength * v`, where `scale` sets the length of `v`.

    `"vector"` is its own, `"unit"` is 1, `"residual"` is each token's norm before the edit, and `"mean_residual"` is
    the mean of that norm over the chosen prompt tokens.
    """

    strength: float = 1.0
    scale: Scale = "vector"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(strength=_number(self.strength, "strength"))
        if self.scale not in get_args(Scale):
            raise InterventionError(f"scale={self.scale!r} is unknown: use one of {', '.join(get_args(Scale))}")

    @_in_full_precision
    def transform(self, h: Float[Tensor, "*tokens d"]) -> Float[Tensor, "*tokens d"]:
        if self.scale == "vector":
            return h + self.strength * self._direction.vector.to(h)
        length = 1.0 if self.scale == "unit" else vector_norm(h, dim=-1, keepdim=True)
        if self.scale == "mean_residual":
            length = torch.as_tensor(length).mean()
        return h + self.strength * length * self._unit(h)

    @property
    def needs_calibration(self) -> bool:
        return self.scale == "mean_residual"

    def calibrated(self, states: Float[Tensor, "tokens d"]) -> Edit:
        return replace(self, scale="unit", strength=self.strength * vector_norm(states, dim=-1).mean())


@dataclass(frozen=True)
class AblateDirection(_AlongDirection):
    """Sets the component along the unit direction to `to`: a number, or states whose mean component is taken."""

    _: KW_ONLY
    to: float | Tensor | ArrayLike = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        to = self.to
        if getattr(to, "ndim", 0) or isinstance(to, list | tuple):
            states = as_floats(to, "to")
            if states.shape[-1] != self.width:
                raise InterventionError(f"`to` holds states of width {states.shape[-1]}, not {self.width}")
            to = (states @ self._unit(states)).mean()
        self._set(to=_number(to, "to"))

    @_in_full_precision
    def transform(self, h: Float[Tensor, "*tokens d"]) -> Float[Tensor, "*tokens d"]:
        along = self._unit(h)
        return h - ((h @ along).unsqueeze(-1) - self.to) * along  # type: ignore[operator]


@dataclass(frozen=True)
class _Eraser:
    """`h - (h - centre) @ read @ write`."""

    read: Float[Tensor, "d k"]
    write: Float[Tensor, "k d"]
    centre: Float[Tensor, " d"] | None = None

    def __repr__(self) -> str:
        return f"<eraser {list(self.write.shape)}>"


@dataclass(frozen=True)
class ProjectOut(Edit):
    """Removes a subspace.

    `basis` is `[k, d_model]`, some directions or a bank; it need not be orthonormal or of full rank. It may also be a
    `LeaceEraser` from the concept-erasure package.
    """

    basis: Any

    def __post_init__(self) -> None:
        basis = self.basis
        if hasattr(basis, "proj_left"):
            parts = (basis.proj_right.T, basis.proj_left.T, basis.bias)
            basis = _Eraser(*(part if part is None else as_floats(part, "the eraser") for part in parts))  # type: ignore[arg-type]
            if not basis.write.any():
                raise InterventionError("the eraser removes nothing: the states it was fitted on hid the concept")
        elif not isinstance(basis, _Eraser):
            basis = self._rows(basis)
        self._set(basis=basis)
        super().__post_init__()

    def _rows(self, basis: Any) -> Tensor:
        if isinstance(basis, Direction | Mapping):
            basis = [basis] if isinstance(basis, Direction) else list(basis.values())
        if isinstance(basis, list | tuple) and any(isinstance(row, Direction | Tensor) for row in basis):
            layers = {getattr(row, "layer", None) for row in basis}
            if self.layer is None and len(layers) == 1:
                self._set(layer=layers.pop())
            vectors = [torch.as_tensor(getattr(row, "vector", row)) for row in basis]
            if len({vector.shape for vector in vectors}) > 1:
                raise InterventionError("the vectors of the basis differ in width")
            basis = torch.stack([vector.to(vectors[0].device) for vector in vectors])
        rows = as_floats(basis, "the basis")
        if rows.dim() not in (1, 2) or not rows.any():
            raise InterventionError(f"the basis must be [k, d_model] and not all zero; its shape is {list(rows.shape)}")
        # Half precision is kept, because it says how much of the rank is rounding.
        is_half = isinstance(basis, Tensor) and basis.dtype in (torch.bfloat16, torch.float16)
        return (rows.to(basis.dtype) if is_half else rows).reshape(-1, rows.shape[-1])

    def _spanning(self) -> tuple[Tensor, float]:
        """Unit rows, and the singular value below which they differ only by the rounding of their source."""
        rows = self.basis[self.basis.detach().any(-1)]
        return unit(rows.double()), max(1e-5, torch.finfo(rows.dtype).eps)

    @cached_property
    def _fixed_eraser(self) -> _Eraser:
        rows, noise = self._spanning()
        _, sizes, axes = torch.linalg.svd(rows, full_matrices=False)
        axes = axes[sizes > noise].float()
        return _Eraser(axes.T, axes)

    @property
    def _eraser(self) -> _Eraser:
        if isinstance(self.basis, _Eraser):
            return self.basis
        if not self.basis.requires_grad:
            return self._fixed_eraser
        # The gradient of an SVD is undefined at equal singular values; that of a pseudo-inverse is not.
        rows, noise = self._spanning()
        return _Eraser(torch.linalg.pinv(rows, atol=noise), rows)

    @property
    def width(self) -> int:
        return int((self.basis.write if isinstance(self.basis, _Eraser) else self.basis).shape[-1])

    @_in_full_precision
    def transform(self, h: Float[Tensor, "*tokens d"]) -> Float[Tensor, "*tokens d"]:
        eraser = self._eraser
        centred = h if eraser.centre is None else h - eraser.centre.to(h)
        return h - centred @ eraser.read.to(h) @ eraser.write.to(h)


@dataclass(frozen=True)
class Patch(Edit):
    """Replaces states with captured ones: `[d]` for every chosen token, `[position, d]`, or `[layer, position, d]`."""

    states: Tensor | ArrayLike

    def __post_init__(self) -> None:
        super().__post_init__()
        states = as_floats(self.states, "the patch")
        if not states.dim() or not states.numel() or states.shape[:-3].numel() != 1:
            raise InterventionError(f"a patch holds one request's states, not shape {list(states.shape)}; index it")
        self._set(states=states.reshape((1, 1, *states.shape)[-3:]))

    @property
    def _states(self) -> Float[Tensor, "layer position d"]:
        return torch.as_tensor(self.states)

    @property
    def width(self) -> int:
        return self._states.shape[-1]

    def transform(self, h: Float[Tensor, "*tokens d"]) -> Float[Tensor, "*tokens d"]:
        return self._states.squeeze((0, 1)).to(h).expand_as(h)

    def split(self, point: int, points: int, positions: Sequence[int]) -> list[tuple[Edit, Sequence[int]]]:
        layers, count, _ = self._states.shape
        if layers not in (1, points):
            raise InterventionError(f"the patch holds states for {layers} layers, but is placed at {points}")
        if count > 1 and (count != len(positions) or self.selector.reply_tokens):
            chosen = "generated ones" if self.selector.reply_tokens else len(positions)
            raise InterventionError(f"the patch holds states for {count} tokens, but {self.at!r} selects {chosen}")
        states = self._states[point if layers > 1 else 0]
        if count == 1:
            return [(replace(self, states=states) if layers > 1 else self, positions)]
        return [(replace(self, states=state), [position]) for state, position in zip(states, positions, strict=True)]
