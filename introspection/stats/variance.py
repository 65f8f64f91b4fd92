"""How far a mean would move with new concepts and carriers.

Each factor's part is a delete-one-cluster jackknife. The two parts both contain the variance between cells, so it is
taken out once. On a full grid that is the estimate from crossed variance components. It needs only sums over the
cells that occur, so unequal, empty and nested cells take the same path.

A few clusters often agree by luck, and their variance then says nothing about a rare bad one. `Spread.draws` says how
many independent looks the design is credited with in that case.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from introspection.stats.arrays import Codes, Reals, cell_codes

# Cells of one row or column are not independent, so crossing adds only so much to the scarcer factor. The limits
# were chosen by simulation: rerun `introspection.stats.simulation` after changing them.
MOST_DRAWS_PER_LEVEL = 4
MOST_ADDED_DRAWS = 9


class Spread(NamedTuple):
    """The sampling variance of a mean, and how much evidence stands behind it. `levels` is the scarcer factor's."""

    variance: float
    degrees_of_freedom: float
    draws: float
    levels: float


def spread_of_mean(values: Reals, factors: Sequence[Codes]) -> Spread | None:
    """None when everything lies in one cluster. A factor with one level is held fixed, and so drops out."""
    factors = [codes for codes in factors or [np.arange(len(values))] if codes.max() > 0]
    if not factors:
        return None
    residuals = values - values.mean()
    if len(factors) == 1:
        return _jackknife(residuals, factors[0])
    parts = rows, columns, cells = [_jackknife(residuals, codes) for codes in (*factors, cell_codes(*factors))]
    # A component estimated below zero must not cancel the others.
    variance = max(rows.variance + columns.variance - cells.variance, *(part.variance for part in parts))
    noise = sum((part.variance / variance) ** 2 / part.degrees_of_freedom for part in parts) if variance else 1
    levels = min(rows.levels, columns.levels)
    draws = min(cells.levels, MOST_DRAWS_PER_LEVEL * levels, levels + MOST_ADDED_DRAWS)
    return Spread(variance, max(1, 1 / noise), draws, levels)


def _jackknife(residuals: Reals, codes: Codes) -> Spread:
    sizes = np.bincount(codes)
    shifts = np.bincount(codes, residuals) / (len(codes) - sizes)
    levels = len(codes) ** 2 / float(sizes @ sizes)  # Kish's count: unequal clusters are worth fewer equal ones
    return Spread(float(shifts @ shifts) * (1 - 1 / len(sizes)), max(1, levels - 1), levels, levels)
