"""`ProjectOut`: removing a subspace, given by some vectors or by a fitted LEACE eraser."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interventions.directions.direction import Direction, as_floats, unit
from interventions.edits import in_full_precision
from interventions.errors import InterventionError
from interventions.operations import Edit


@dataclass(frozen=True)
class _Eraser:
    """`h - (h - centre) @ read @ write`."""

    read: Float[Tensor, "d k"]
    write: Float[Tensor, "k d"]
    centre: Float[Tensor, " d"] | None = None

    def __repr__(self) -> str:
        return f"<eraser {list(self.write.shape)}>"


def _stacked(vectors: Sequence[Tensor]) -> Tensor:
    return torch.stack([vector.to(vectors[0].device) for vector in vectors])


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
            read, write = as_floats(basis.proj_right.T, "the eraser"), as_floats(basis.proj_left.T, "the eraser")
            basis = _Eraser(read, write, None if basis.bias is None else as_floats(basis.bias, "the eraser"))
            if not basis.write.any():
                raise InterventionError("the eraser removes nothing: the states it was fitted on hid the concept")
        elif not isinstance(basis, _Eraser):
            basis = self._rows(basis)
        self._set(basis=basis)
        super().__post_init__()

    def _rows(self, basis: Any) -> Tensor | tuple[Tensor, ...]:
        if isinstance(basis, Direction | Mapping):
            basis = [basis] if isinstance(basis, Direction) else list(basis.values())
        if isinstance(basis, list | tuple) and any(isinstance(row, Direction | Tensor) for row in basis):
            layers = {getattr(row, "layer", None) for row in basis}
            if self.layer is None and len(layers) == 1:
                self._set(layer=layers.pop())
            vectors = [torch.as_tensor(getattr(row, "vector", row)) for row in basis]
            if len({vector.shape for vector in vectors}) > 1:
                raise InterventionError("the vectors of the basis differ in width")
            if any(vector.requires_grad for vector in vectors):
                # Stacking copies, and a copy would not follow the optimiser.
                return tuple(Direction(vector).vector for vector in vectors)
            basis = _stacked(vectors)
        rows = as_floats(basis, "the basis")
        if rows.dim() not in (1, 2) or not rows.any():
            raise InterventionError(f"the basis must be [k, d_model] and not all zero; its shape is {list(rows.shape)}")
        # Half precision is kept, because it says how much of the rank is rounding.
        is_half = isinstance(basis, Tensor) and basis.dtype in (torch.bfloat16, torch.float16)
        return (rows.to(basis.dtype) if is_half else rows).reshape(-1, rows.shape[-1])

    @property
    def _matrix(self) -> Float[Tensor, "k d"]:
        return _stacked(self.basis) if isinstance(self.basis, tuple) else torch.as_tensor(self.basis)

    def _spanning(self) -> tuple[Tensor, float]:
        """Unit rows, and the singular value below which they differ only by the rounding of their source."""
        rows = self._matrix
        rows = rows[rows.detach().any(-1)]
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
        if isinstance(self.basis, Tensor) and not self.basis.requires_grad:
            return self._fixed_eraser
        # The gradient of an SVD is undefined at equal singular values; that of a pseudo-inverse is not.
        rows, noise = self._spanning()
        return _Eraser(torch.linalg.pinv(rows, atol=noise), rows)

    @property
    def width(self) -> int:
        return (self.basis.write if isinstance(self.basis, _Eraser) else self._matrix).shape[-1]

    @in_full_precision
    def transform(self, h: Float[Tensor, "*tokens d"]) -> Float[Tensor, "*tokens d"]:
        eraser = self._eraser
        centred = h if eraser.centre is None else h - eraser.centre.to(h)
        return h - centred @ eraser.read.to(h) @ eraser.write.to(h)
