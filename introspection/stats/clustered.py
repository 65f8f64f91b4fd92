"""Intervals and the test of a lead, for claims that extend to new concepts and carriers.

Each result is the most cautious of three:

- Seen spread: a t distribution on the variance between clusters.
- Unseen clusters: `n` draws can miss a share of about 3 / n of all clusters, and those are put at the worst value.
  This bounds all-or-nothing results, and covers samples that look steady because they lack the rare bad cluster.
- The exact result for independent units, where the values are right-or-wrong flags.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from introspection.errors import InputError
from introspection.stats.arrays import as_factors, as_flags, as_reals, count_units, tail_of
from introspection.stats.exact import clopper_pearson, paired_counts, sign_test, zero_events_bound
from introspection.stats.variance import spread_of_mean

ALPHA = 0.05
"""The model wins when `lead_p_value` is at most this against every competitor."""

# Two levels agree by luck so often that, in simulation, an interval which credits them with more undercovers.
MOST_DRAWS_FROM_TWO_LEVELS = 5


def mean_interval(
    values: ArrayLike,
    clusters: Sequence[ArrayLike],
    level: float = 0.95,
    bounds: tuple[float, float] | None = None,
) -> tuple[float, float]:
    """An interval for the mean of real values, or of paired differences, over new clusters.

    `bounds` is the range that a value can take, such as (-1, 1) for a difference of two right-or-wrong flags.
    Without it, data that show no spread (one cluster, or one repeated value) give (-inf, inf).
    """
    values, tail = as_reals(values, "values"), tail_of(level)
    least, most = (-np.inf, np.inf) if bounds is None else map(float, bounds)
    spread = spread_of_mean(values, as_factors(clusters, count_units(values=values)))
    if not least <= values.min() <= values.max() <= most:
        raise InputError(f"`values` run from {values.min():g} to {values.max():g}, outside `bounds` {bounds}.")
    if spread is None:
        return least, most
    mean = float(values.mean())
    draws = min(spread.draws, MOST_DRAWS_FROM_TWO_LEVELS) if round(spread.levels) <= 2 else spread.draws

    def seen(tail: float) -> float:
        return float(special.stdtrit(spread.degrees_of_freedom, 1 - tail) * np.sqrt(spread.variance))

    def reach(room: float) -> float:
        if np.isfinite(room):
            return max(seen(tail), room * zero_events_bound(draws, 1 - tail))
        if np.ptp(values) == 0:
            return room
        # There is no worst value to put unseen clusters at, so skew is allowed for as in `lead_p_value`.
        return seen(tail / 2 if len(clusters) else tail)

    return max(least, mean - reach(mean - least)), min(most, mean + reach(most - mean))


def accuracy_interval(correct: ArrayLike, clusters: Sequence[ArrayLike], level: float = 0.95) -> tuple[float, float]:
    """An interval for the share of units answered right, over new clusters.

    `clusters` holds zero, one or two arrays of integer codes. With none, the units are independent and the interval
    is Clopper and Pearson's. Clusters can only widen that.
    """
    correct = as_flags(correct, "correct")
    exact_low, exact_high = clopper_pearson(int(correct.sum()), count_units(correct=correct), level)
    if len(clusters) == 0:
        return exact_low, exact_high
    low, high = mean_interval(correct, clusters, level, bounds=(0, 1))
    return min(low, exact_low), max(high, exact_high)


def lead_p_value(first: ArrayLike, second: ArrayLike, clusters: Sequence[ArrayLike]) -> float:
    """The one-sided p-value for "`first` is right more often than `second`, on new clusters too".

    With no clusters this is the exact sign test. Clusters can only raise that, and a single cluster gives 1.
    """
    first, second = as_flags(first, "first"), as_flags(second, "second")
    counts = paired_counts(first, second)
    exact = sign_test(counts.first_only, counts.second_only, "greater")
    if len(clusters) == 0:
        return exact
    differences = first.astype(np.float64) - second
    factors, lead = as_factors(clusters, len(differences)), differences.mean()
    if lead <= 0 or (spread := spread_of_mean(differences, factors)) is None:
        return 1.0
    # Skewed clusters put nearly all of a t test's errors in one tail, so that tail is charged for both.
    seen = 2 * special.stdtr(spread.degrees_of_freedom, -lead / np.sqrt(spread.variance)) if spread.variance else 0
    # A share lead / (1 + lead) of clusters at -1 would cancel the lead. This is the chance of drawing none of them.
    unseen = (1 + lead) ** -spread.draws
    return float(max(exact, seen, unseen))
