"""Whether directions are distinct, whether they share an axis, and whether a few coordinates carry them.

Only directions at the same layer are compared: one concept at neighbouring layers is meant to be alike. Collinearity
is the one gate. Passing it does not exclude a shared axis, which shows in the signs of the cosines and so is lost once
absolute values are taken.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import torch
from jaxtyping import Float
from torch import Tensor

from interventions.directions.direction import Direction, unit

MAX_COSINE = 0.5
_FEW_COORDINATES = 0.01
_CONCENTRATED = 0.5
_SHARED_AXIS_Z = 3.0
_ROWS_AT_ONCE = 512


class CollinearWarning(UserWarning):
    """A bank holds two directions that are too alike to stand for different things."""


@dataclass(frozen=True)
class Audit:
    """Measures between directions are None when no two share a layer."""

    count: int
    width: int
    pairs: int
    max_cosine: float | None
    """The largest absolute cosine."""
    closest: tuple[str, str] | None
    positive_pairs: int
    """Unrelated directions would give half of `pairs`."""
    mean_cosine: float | None
    """Signed. Unrelated directions would give 0."""
    rms_cosine: float | None
    """The typical size of a cosine. Unrelated directions would give `unrelated_cosine`."""
    mean_length: float | None
    """The length of the mean unit direction, averaged over layers."""
    unrelated_mean_length: float | None
    top_coordinates: int
    top_energy: float
    """The largest share of a direction's squared norm that lies in its `top_coordinates` largest coordinates."""
    most_concentrated: str

    @property
    def passed(self) -> bool:
        return self.max_cosine is None or self.max_cosine < MAX_COSINE

    @property
    def unrelated_cosine(self) -> float:
        """The standard deviation of the cosine of two unrelated directions."""
        return 1 / math.sqrt(self.width)

    @property
    def shared_axis(self) -> bool:
        """Whether the mean cosine is over three standard errors above zero. It takes five directions to tell.

        The standard error is the one that flipping each direction's sign at random would give. The textbook one, from
        the width, is too small for states that fill their space unevenly.
        """
        return (self.mean_cosine or 0.0) * math.sqrt(self.pairs) > _SHARED_AXIS_Z * (self.rms_cosine or 0.0)

    @property
    def unrelated_top_energy(self) -> float:
        """About what `top_energy` is for one Gaussian vector."""
        share, normal = self.top_coordinates / self.width, NormalDist()
        cut = normal.inv_cdf(1 - share / 2)
        return share + 2 * cut * normal.pdf(cut)

    @property
    def concentrated(self) -> bool:
        return self.top_energy > max(_CONCENTRATED, 2 * self.unrelated_top_energy)

    @property
    def collinearity(self) -> str:
        """The gate's result in words."""
        if self.closest is None:
            return "passed: no two directions share a layer"
        return (
            f"{'passed' if self.passed else 'FAILED'}: largest |cosine| {self.max_cosine:.3f}, between "
            f"{self.closest[0]!r} and {self.closest[1]!r} (must be below {MAX_COSINE})"
        )

    def __str__(self) -> str:
        rows = [("Directions", f"{self.count} of width {self.width}"), ("Collinearity", self.collinearity)]
        if self.pairs:
            absent = "none found" if self.pairs > _SHARED_AXIS_Z**2 else "too few directions to tell"
            rows += [
                ("Shared axis", "PRESENT" if self.shared_axis else absent),
                ("  positive cosines", f"{self.positive_pairs} of {self.pairs} (unrelated: half)"),
                ("  mean cosine", f"{self.mean_cosine:+.3f} (unrelated: 0)"),
                ("  typical |cosine|", f"{self.rms_cosine:.3f} (unrelated: {self.unrelated_cosine:.3f})"),
                (
                    "  mean unit direction",
                    f"length {self.mean_length:.3f} (unrelated: {self.unrelated_mean_length:.3f})",
                ),
            ]
        share = f"{self.top_energy:.0%} of {self.most_concentrated!r} (Gaussian: {self.unrelated_top_energy:.0%})"
        rows += [
            ("Energy", "CONCENTRATED" if self.concentrated else "spread"),
            (f"  top {self.top_coordinates} of {self.width}", f"at most {share}"),
        ]
        return "\n".join(f"{label:<23}{text}" for label, text in rows)


def audit(directions: Mapping[str, Direction]) -> Audit:
    keys = list(directions)
    units = unit(torch.stack([each.vector.detach().cpu().double() for each in directions.values()]))
    layers: defaultdict[int | None, list[int]] = defaultdict(list)
    for row, direction in enumerate(directions.values()):
        layers[direction.layer].append(row)
    groups = [rows for rows in layers.values() if len(rows) > 1]

    largest, closest, positive, total, squares = -1.0, None, 0, 0.0, 0.0
    for rows in groups:
        for start, cosines in _cosines(units[rows]):
            positive, total = positive + int((cosines > 0).sum()), total + float(cosines.nansum())
            squares += float(cosines.square().nansum())
            sizes = cosines.abs().nan_to_num(-1.0)
            first, second = divmod(int(sizes.argmax()), len(rows))
            if (size := float(sizes[first, second])) > largest:
                largest, closest = size, (keys[rows[start + first]], keys[rows[second]])
    pairs = sum(math.comb(len(rows), 2) for rows in groups)

    few = math.ceil(_FEW_COORDINATES * units.shape[1])
    energy = units.square().topk(few).values.sum(-1)
    return Audit(
        count=len(keys),
        width=units.shape[1],
        pairs=pairs,
        max_cosine=min(largest, 1.0) if pairs else None,
        closest=closest,
        positive_pairs=positive,
        mean_cosine=total / pairs if pairs else None,
        rms_cosine=math.sqrt(squares / pairs) if pairs else None,
        mean_length=sum(float(units[rows].mean(0).norm()) for rows in groups) / len(groups) if pairs else None,
        unrelated_mean_length=sum(len(rows) ** -0.5 for rows in groups) / len(groups) if pairs else None,
        top_coordinates=few,
        top_energy=float(energy.max()),
        most_concentrated=keys[int(energy.argmax())],
    )


def _cosines(units: Float[Tensor, "n d"]) -> Iterator[tuple[int, Float[Tensor, "rows n"]]]:
    """The upper triangle, with NaN elsewhere, some rows at a time so that memory stays linear."""
    index = torch.arange(len(units))
    for start in range(0, len(units), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        yield start, (units[rows] @ units.T).masked_fill_(index <= index[rows, None], math.nan)
