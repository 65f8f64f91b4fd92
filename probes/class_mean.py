"""The cheapest reader that learns: average each class, and give a query to the nearest average.

The cosine variant is the same rule on the unit sphere, where the nearest mean is the one at the smallest angle.
A batch of Euclidean problems is first screened in float32. Those whose margin is within the worst possible rounding
error are done again by the float64 arithmetic of `fit` and `predict`.
"""

from typing import Literal

import numpy as np
from einops import rearrange
from jaxtyping import Float, Int

from probes.arrays import chunks
from probes.gram import episode_gram
from probes.linear import LinearProbe, last_best, require_finite_result
from probes.protocol import Array, ProbeError

_ROUNDING = 1e-14
# The screen is quadratic in the number of examples, and stops paying about here.
_MOST_SCREENED_SHOTS = 16


class ClassMean(LinearProbe):
    """Nearest class mean, by Euclidean distance or by cosine. Ties go to the last of `classes_`.

    `means_` holds the class means. With two classes `coef_[0]` points from the first mean to the second; with more,
    `coef_[k]` points from the average of the means to mean `k`. Under cosine the means are made unit length first.
    """

    def __init__(self, metric: Literal["euclidean", "cosine"] = "euclidean") -> None:
        self.metric = metric

    def predict_few_shot(
        self,
        examples: Float[Array, "problem shot d"],
        codes: Int[Array, "problem shot"],
        queries: Float[Array, "problem d"],
    ) -> Int[Array, " problem"]:
        """The batched path of `few_shot`."""
        problems, shots, width = examples.shape
        members = rearrange(np.eye(codes.max() + 1)[codes], "problem shot label -> problem label shot")
        counts = np.einsum("pks->pk", members)[..., None]
        if self._is_cosine() or shots > _MOST_SCREENED_SHOTS:
            winners, unsure = np.empty(problems, np.intp), np.arange(problems)
        else:
            winners, unsure = _screen(examples, members / counts, queries)
        for part in chunks(len(unsure), shots * width, 2**16):
            chosen = unsure[part]
            with np.errstate(all="ignore"):
                means = members[chosen] @ examples[chosen].astype(np.float64) / counts[chosen]
                scores, rounding = self._nearness(means, queries[chosen, None].astype(np.float64))
            require_finite_result(scores)
            winners[chosen] = last_best(scores[:, 0], rounding[:, 0])
        return winners

    def flops(self, examples: int, width: int, classes: int) -> tuple[float, float]:
        """One addition for each number, then one inner product for each class."""
        to_unit = 3 * width if self._is_cosine() else 0
        return float((examples + classes) * width + classes * to_unit), float(2 * classes * width + to_unit)

    def _is_cosine(self) -> bool:
        if self.metric not in ("euclidean", "cosine"):
            raise ProbeError(f"metric must be 'euclidean' or 'cosine', not {self.metric!r}.")
        return self.metric == "cosine"

    def _learn(self, states: Float[Array, "n d"], codes: Int[Array, " n"]) -> tuple[Array, Array]:
        classes = range(len(self.classes_))
        self.means_ = np.stack([states[codes == code].mean(axis=0, dtype=np.float64) for code in classes])
        means = _unit(self.means_) if self._is_cosine() else self.means_
        centre = means.mean(axis=0)
        weights = means - centre
        return weights, np.zeros(len(means)) if self._is_cosine() else -np.vecdot(weights, centre + weights / 2)

    def _score(self, states: Float[Array, "n d"]) -> tuple[Array, Array]:
        return self._nearness(self.means_, states)

    def _nearness(
        self, means: Float[Array, "*problem label d"], queries: Float[Array, "*problem n d"]
    ) -> tuple[Float[Array, "*problem n label"], Float[Array, "*problem n"]]:
        """Minus half the squared distance to each mean, up to a constant for each query, and its rounding error."""
        handicap = np.zeros(means.shape[:-1])
        if self._is_cosine():
            means, queries = _unit(means), _unit(queries)
            # A zero mean has cosine 0 with everything, so it belongs at a squared distance of 2 and not 1.
            handicap += ~means.any(axis=-1)
        centre = means.mean(axis=-2, keepdims=True)
        means, queries = means - centre, queries - centre
        lengths = _length(means)
        scores = queries @ means.mT - (lengths**2 + handicap)[..., None, :] / 2
        reach = _length(queries) + lengths.max(axis=-1, keepdims=True)
        return scores, _ROUNDING * reach * (reach + _length(centre))


def _screen(
    examples: Float[Array, "problem shot d"], shares: Float[Array, "problem label shot"], queries: Array
) -> tuple[Int[Array, " problem"], Int[Array, " unsure"]]:
    """The nearest means according to float32, and the problems in which that cannot be trusted."""
    gram = episode_gram(examples, queries, np.float32)
    single = np.finfo(np.float32)
    with np.errstate(all="ignore"):
        products = shares @ gram[:, :-1]
        scores = products[..., -1] - np.vecdot(products[..., :-1], shares) / 2
        longest = np.einsum("pii->ip", gram).copy().max(axis=0)
        error = 1.5 * (examples.shape[2] + 4) * (single.eps * longest + single.tiny)
        ranked = np.sort(scores, axis=1)
        sure = ranked[:, -1] - ranked[:, -2] > error
    return scores.argmax(axis=1), np.flatnonzero(~sure)


def _length(vectors: Float[Array, "*n d"]) -> Float[Array, "*n"]:
    lengths: Array = np.sqrt(np.vecdot(vectors, vectors))
    return lengths


def _unit(vectors: Float[Array, "*n d"]) -> Float[Array, "*n d"]:
    lengths = _length(vectors)[..., None]
    return vectors * (1 / np.where(lengths > 0, lengths, 1))
