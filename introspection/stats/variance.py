"""How far a mean would move with new concepts and carriers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from introspection.stats.arrays import Codes, Reals, cell_codes


class Spread(NamedTuple):
    variance: float
    degrees_of_freedom: float
    draws: float


def spread_of_mean(values: Reals, factors: Sequence[Codes]) -> Spread | None:
    factors = [codes for codes in factors or [np.arange(len(values))] if codes.max() > 0]
    if not factors:
        return None
    residuals = values - values.mean()
    parts = [_jackknife(residuals, codes) for codes in factors]
    if len(parts) == 1:
        return parts[0]
    cells = _jackknife(residuals, cell_codes(*factors))
    variance = max(parts[0].variance + parts[1].variance - cells.variance, cells.variance, *(p.variance for p in parts))
    noise = sum(p.variance**2 / p.degrees_of_freedom for p in (*parts, cells))
    return Spread(variance, max(1, variance**2 / noise) if noise else 1, cells.draws)


def _jackknife(residuals: Reals, codes: Codes) -> Spread:
    sizes = np.bincount(codes)
    shifts = np.bincount(codes, residuals) / (len(codes) - sizes)
    draws = len(codes) ** 2 / float(sizes @ sizes)
    return Spread(float(shifts @ shifts) * (1 - 1 / len(sizes)), max(1, draws - 1), draws)
