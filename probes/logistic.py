"""Logistic regression, solved to its optimum in the span of the examples.

The penalty does not change under rotation and the intercept is free, so states can be centred and turned to their
principal axes without changing the answer. Four examples of any width then make a problem in three dimensions.
"""

from math import inf
from numbers import Real

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import softmax

from probes.arrays import chunks
from probes.gram import episode_gram
from probes.linear import LinearProbe, last_best, lift, require_finite_result
from probes.newton import MOST_DIRECT_UNKNOWNS, solve
from probes.protocol import Array, ProbeError, fit_and_predict

_EPSILON = np.finfo(np.float64).eps
_TYPICAL_STEPS = 10
_TYPICAL_PRODUCTS_PER_STEP = 20


class LogisticReadout(LinearProbe):
    """Logistic regression with scikit-learn's L2 penalty `C`, multinomial past two classes.

    Ties go to the last of `classes_`. `coef_` and `intercept_` are laid out as in `LogisticRegression`.
    """

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def predict_proba(self, X: ArrayLike) -> Float[Array, "n label"]:
        scores = self._settled_scores(X)
        return lift(softmax(scores, axis=1), scores.argmax(axis=1))

    def predict_few_shot(
        self,
        examples: Float[Array, "problem shot d"],
        codes: Int[Array, "problem shot"],
        queries: Float[Array, "problem d"],
    ) -> Int[Array, " problem"]:
        """The batched path of `few_shot`."""
        problems, shots, _ = examples.shape
        unknowns = shots * int(codes.max())
        if unknowns > MOST_DIRECT_UNKNOWNS:
            each = zip(examples, codes, queries[:, None], strict=True)
            return np.concatenate([fit_and_predict(self, *problem) for problem in each])
        winners = np.empty(problems, np.intp)
        for part in chunks(problems, 4 * unknowns**2):
            gram = episode_gram(examples[part], queries[part], np.float64)
            require_finite_result(gram)
            features, query = _coordinates(gram)
            weights, intercepts = solve(features, codes[part], self._checked_C())
            scores = np.vecdot(weights, query[:, None]) + intercepts
            winners[part] = last_best(scores, self._rounding(features))
        return winners

    def flops(self, examples: int, width: int, classes: int) -> tuple[float, float]:
        """The rotation into the span and a typical number of Newton steps, then one inner product a direction."""
        rank, free = min(examples, width), classes - 1
        unknowns = rank * free
        if unknowns <= MOST_DIRECT_UNKNOWNS:
            step = 2 * examples * unknowns**2 + unknowns**3
        else:
            step = _TYPICAL_PRODUCTS_PER_STEP * 4 * examples * unknowns
        rotation = 4 * examples * width * rank + 10 * rank**3
        return float(rotation + _TYPICAL_STEPS * step), float(2 * free * width)

    def _checked_C(self) -> float:
        if not (isinstance(self.C, Real) and 0 < self.C < inf):
            raise ProbeError(f"C must be a positive, finite number, not {self.C!r}.")
        return float(self.C)

    def _rounding(self, features: Float[Array, "*problem n rank"]) -> Float[Array, "*problem"]:
        """The gap in logits that counts as a tie. Logits shrink with C times the scatter, and so does their error."""
        scatter = np.einsum("...ni,...ni->...", features, features)
        return np.asarray(1e-14 + 1e-10 * np.minimum(1, self.C * scatter))

    def _learn(self, states: Float[Array, "n d"], codes: Int[Array, " n"]) -> tuple[Array, Array]:
        C = self._checked_C()
        # Measuring from one state first makes identical states exactly zero, which a rounded mean would not.
        centred = np.subtract(states, states[0], dtype=np.float64)
        shift = centred.mean(axis=0)
        centred -= shift
        axes = _principal_axes(centred)
        features = centred @ axes
        del centred
        weights, intercepts = solve(features[None], codes[None], C)
        self._centre, self._tie = states[0] + shift, float(self._rounding(features))
        self._weights, self._intercepts = weights[0] @ axes.T, intercepts[0]
        return self._weights, self._intercepts - self._weights @ self._centre

    def _score(self, states: Float[Array, "n d"]) -> tuple[Array, float]:
        return (states - self._centre) @ self._weights.T + self._intercepts, self._tie


def _principal_axes(centred: Float[Array, "n d"]) -> Float[Array, "d rank"]:
    """Orthonormal axes that span the states, found at a cost linear in the longer side."""
    rows, width = centred.shape
    if rows > width:
        return np.linalg.eigh(centred.T @ centred).eigenvectors
    axes, spreads, _ = np.linalg.svd(centred.T, full_matrices=False)
    spanning: Array = axes[:, spreads > spreads[0] * width * _EPSILON]
    return spanning


def _coordinates(
    gram: Float[Array, "problem shot+1 shot+1"],
) -> tuple[Float[Array, "problem shot rank"], Float[Array, "problem rank"]]:
    """The centred examples and the query, along orthonormal axes of the examples' span."""
    variances, mixes = np.linalg.eigh(gram[:, 1:-1, 1:-1])
    real = variances > variances[:, -1:] * 16 * gram.shape[1] * _EPSILON
    mixes *= (real / np.sqrt(np.where(real, variances, 1)))[:, None]
    points = gram[:, :, 1:-1] @ mixes
    points -= points[:, :-1].mean(axis=1, keepdims=True)
    return points[:, :-1], points[:, -1]
