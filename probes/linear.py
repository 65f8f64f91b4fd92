"""What the built-in probes share: scikit-learn's conventions, and one rule for ties.

A subclass gives a score for each class, and the rounding error that its scores may carry. Classes within that error
of the best are tied, and the last of them wins. Without the allowance, a tie would be settled by the order of a sum,
which differs between machines, and between one problem and a batch of them.
"""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from probes.arrays import chunks, encode
from probes.protocol import Array, ProbeError

_FLOATS = (np.float64, np.float32)


def require_finite_result(result: Array) -> None:
    if not np.isfinite(result).all():
        raise ProbeError("The states hold NaN or infinity, or numbers too large to square.")


def last_best(scores: Float[Array, "row label"], rounding: Float[Array, " row"] | float) -> Int[Array, " row"]:
    """The last class whose score is within rounding error of the highest."""
    tied = scores.max(axis=1) - rounding <= scores.T
    winners: Array = len(tied) - 1 - tied[::-1].argmax(axis=0)
    return winners


def lift(scores: Float[Array, "row label"], winners: Int[Array, " row"]) -> Float[Array, "row label"]:
    """Raise each tie's winner by the least amount that makes `argmax`, which prefers the first, agree."""
    tied = np.flatnonzero(scores.argmax(axis=1) != winners)
    scores[tied, winners[tied]] = np.nextafter(scores[tied].max(axis=1), np.inf)
    return scores


class LinearProbe(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A classifier with one direction for each class, or a single direction between two."""

    classes_: Array
    coef_: Array
    intercept_: Array

    @abstractmethod
    def _learn(self, states: Float[Array, "n d"], codes: Int[Array, " n"]) -> tuple[Array, Array]:
        """Fit, and return a weight vector and an intercept for every class."""

    @abstractmethod
    def _score(self, states: Float[Array, "n d"]) -> tuple[Float[Array, "n label"], Array | float]:
        """Each class's score, and the rounding error to allow in each row."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        states, labels = validate_data(self, X, y, dtype=_FLOATS)
        if labels.dtype.kind == "f":
            check_classification_targets(labels)
        self.classes_, codes = encode(labels, "labels")
        if len(self.classes_) < 2:
            raise ProbeError(f"A probe needs two classes or more, but got one class: {self.classes_.tolist()[0]!r}.")
        weights, intercepts = self._learn(states, codes)
        if len(self.classes_) == 2:
            weights, intercepts = np.diff(weights, axis=0), np.diff(intercepts)
        self.coef_, self.intercept_ = weights, intercepts
        return self

    def predict(self, X: ArrayLike) -> Shaped[Array, " n"]:
        winners = self._settled_scores(X).argmax(axis=1)
        labels: Array = self.classes_[winners]
        return labels

    def decision_function(self, X: ArrayLike) -> Array:
        """Scores `[n, class]`; with two classes `[n]`, positive where the second is predicted."""
        scores = self._settled_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _settled_scores(self, X: ArrayLike) -> Float[Array, "n label"]:
        check_is_fitted(self, "coef_")
        states = validate_data(self, X, dtype=_FLOATS, reset=False)
        settled = []
        for rows in chunks(*states.shape):
            scores, rounding = self._score(states[rows].astype(np.float64))
            require_finite_result(scores)
            settled.append(lift(scores, last_best(scores, rounding)))
        return np.concatenate(settled)
