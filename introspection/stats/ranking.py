"""How well a score ranks. Ties are shared out evenly, so no result depends on the order of the rows."""

from itertools import permutations
from math import factorial

import numpy as np
from einops import repeat
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from introspection.errors import InputError
from introspection.stats.arrays import Flags, Reals, as_flags, as_reals, count_units
from introspection.stats.bootstrap import DRAWS, batch_sizes, resample_counts

PERMUTATIONS = 9999
MOST_PERMUTED_EXACTLY = 8


def auroc(scores: ArrayLike, positive: ArrayLike) -> float:
    """The chance that a positive outscores a negative, with ties as a half. NaN when a class is absent."""
    scores, positive = as_reals(scores, "scores"), as_flags(positive, "positive")
    n = count_units(scores=scores, positive=positive)
    positives = int(positive.sum())
    if positives in (0, n):
        return np.nan
    return float(0.5 + _centred_ranks(scores)[positive].sum() / (positives * (n - positives)))


def auroc_difference_interval(
    first_scores: ArrayLike, second_scores: ArrayLike, positive: ArrayLike, seed: int = 0
) -> tuple[float, float]:
    """A 95% percentile interval for the first AUROC minus the second, over independent units.

    Both scores see the same resamples, drawn within each class. NaN when a class has fewer than two units.
    """
    first, second = as_reals(first_scores, "first_scores"), as_reals(second_scores, "second_scores")
    positive = as_flags(positive, "positive")
    n = count_units(first_scores=first, second_scores=second, positive=positive)
    positives = int(positive.sum())
    if min(positives, n - positives) < 2:
        return np.nan, np.nan
    order = np.lexsort((second, first))
    rankings = [_Ranking(scores[order], positive[order]) for scores in (first, second)]
    rng = np.random.default_rng(seed)
    differences = []
    for batch in batch_sizes(DRAWS, n):
        counts = resample_counts(rng, positives, batch), resample_counts(rng, n - positives, batch)
        differences.append(rankings[0].auroc(*counts) - rankings[1].auroc(*counts))
    low, high = np.quantile(np.concatenate(differences), [0.025, 0.975])
    return float(low), float(high)


def risk_coverage(confidence: ArrayLike, correct: ArrayLike, coverages: ArrayLike) -> Float[np.ndarray, " coverage"]:
    """Accuracy on the `round(n * coverage)` most confident units, and NaN where that is none.

    Units tied at the cut count at their mean accuracy, which is the average over every way to break the tie.
    """
    confidence, correct = as_reals(confidence, "confidence"), as_flags(correct, "correct")
    n, coverages = count_units(confidence=confidence, correct=correct), as_reals(coverages, "coverages")
    if ((coverages < 0) | (coverages > 1)).any():
        raise InputError("`coverages` must lie between 0 and 1.")
    _, ties, sizes = np.unique(-confidence, return_inverse=True, return_counts=True)
    kept = np.rint(n * coverages)
    right = np.interp(kept, np.r_[0, sizes.cumsum()], np.r_[0, np.bincount(ties, correct).cumsum()])
    accuracies: Float[np.ndarray, " coverage"] = right / np.where(kept > 0, kept, np.nan)
    return accuracies


def spearman(x: ArrayLike, y: ArrayLike, seed: int = 0) -> tuple[float, float]:
    """Spearman's correlation on mid-ranks and its two-sided permutation p-value. NaN when a side is constant.

    Up to 8 units every permutation is tried, and beyond that 9,999 random ones.
    """
    x, y = as_reals(x, "x"), as_reals(y, "y")
    n = count_units(x=x, y=y)
    order = np.lexsort((y, x))
    x, y = _centred_ranks(x[order]), _centred_ranks(y[order])
    scale, observed = np.sqrt((x @ x) * (y @ y)), x @ y
    if scale == 0:
        return np.nan, np.nan
    # Centred mid-ranks are multiples of a half, so equal sums of their products compare as equal.
    if n <= MOST_PERMUTED_EXACTLY:
        p_value = np.sum(abs(np.array(list(permutations(y))) @ x) >= abs(observed)) / factorial(n)
    else:
        rng = np.random.default_rng(seed)
        shuffles = (rng.permuted(repeat(y, "n -> draw n", draw=size), axis=1) for size in batch_sizes(PERMUTATIONS, n))
        p_value = (1 + sum(np.sum(abs(batch @ x) >= abs(observed)) for batch in shuffles)) / (1 + PERMUTATIONS)
    return float(observed / scale), float(p_value)


def _centred_ranks(values: Reals) -> Reals:
    _, ties, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Reals = (sizes.cumsum() - (sizes + len(values)) / 2)[ties]
    return ranks


class _Ranking:
    """Where each positive falls among the negatives: sorted once, then read for any resample."""

    def __init__(self, scores: Reals, positive: Flags) -> None:
        negatives = scores[~positive]
        self.order = np.argsort(negatives)
        self.below = np.searchsorted(negatives[self.order], scores[positive], side="left")
        self.not_above = np.searchsorted(negatives[self.order], scores[positive], side="right")

    def auroc(
        self, positives: Int[np.ndarray, "draw positive"], negatives: Int[np.ndarray, "draw negative"]
    ) -> Float[np.ndarray, " draw"]:
        passed = np.pad(negatives[:, self.order].cumsum(axis=1), [(0, 0), (1, 0)])
        beaten = (passed[:, self.below] + passed[:, self.not_above]) / 2
        areas: Float[np.ndarray, " draw"] = np.average(beaten, axis=1, weights=positives) / len(self.order)
        return areas
