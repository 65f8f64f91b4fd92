"""Exact counts, tests and bounds. They take the units as independent, so they speak of the trials that were run."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

from introspection.errors import InputError
from introspection.stats.arrays import as_flags, as_reals, count_units, tail_of


class PairedCounts(NamedTuple):
    """On how many units each of two answerers is right."""

    both: int
    first_only: int
    second_only: int
    neither: int


def paired_counts(first: ArrayLike, second: ArrayLike) -> PairedCounts:
    """Cross two answerers' right-or-wrong flags on the same units."""
    first, second = as_flags(first, "first"), as_flags(second, "second")
    count_units(first=first, second=second)
    return PairedCounts(*np.bincount(2 * ~first + ~second, minlength=4).tolist())


def binomial_p_value(successes: int, n: int, chance: float) -> float:
    """The probability of at least `successes` in `n` tries at `chance`."""
    if not 0 <= successes <= n or successes % 1 or n % 1:
        raise InputError(f"Counts must be whole numbers with 0 <= successes <= n, but are {successes} of {n}.")
    if not 0 <= chance <= 1:
        raise InputError(f"`chance` must lie between 0 and 1, but is {chance}.")
    return float(special.betainc(successes, n - successes + 1, chance)) if successes else 1.0


def sign_test(
    first_only: int, second_only: int, alternative: Literal["two-sided", "greater", "less"] = "two-sided"
) -> float:
    """The exact sign test on discordant units. "greater" asks whether the first answerer leads."""
    greater, less = (binomial_p_value(count, first_only + second_only, 0.5) for count in (first_only, second_only))
    p_values = {"two-sided": min(1.0, 2 * min(greater, less)), "greater": greater, "less": less}
    if alternative not in p_values:
        raise InputError(f"`alternative` must be one of {', '.join(p_values)}, but is {alternative!r}.")
    return p_values[alternative]


def holm(p_values: ArrayLike) -> Float[np.ndarray, " test"]:
    """Holm's adjusted p-values, in the order given."""
    raw = as_reals(p_values, "p_values")
    if ((raw < 0) | (raw > 1)).any():
        raise InputError("`p_values` must lie between 0 and 1.")
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(max=1)
    return adjusted


def zero_events_bound(n: float, level: float = 0.95) -> float:
    """The one-sided upper bound on a rate after no events in `n` independent tries: about 3 / n at 95%."""
    if not n > 0:
        raise InputError(f"`n` must be positive, but is {n}.")
    return float(-np.expm1(np.log(2 * tail_of(level)) / n))


def clopper_pearson(successes: int, n: int, level: float) -> tuple[float, float]:
    """The exact two-sided interval for a share of independent units."""
    tail = tail_of(level)
    low = special.betaincinv(successes, n - successes + 1, tail) if successes > 0 else 0
    high = special.betaincinv(successes + 1, n - successes, 1 - tail) if successes < n else 1
    return float(low), float(high)
