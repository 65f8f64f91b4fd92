"""Penalised logistic regression by Newton's method, for a stack of problems at once.

The objective is scikit-learn's divided by C: the summed cross-entropy, plus |W|^2 / 2C, with free intercepts.
Adding one vector to every class's weights changes no probability, so the unknowns are one fewer than the classes
(`contrasts`), which makes the Hessian invertible.

Activations are long and few, so the classes usually separate and the loss at the optimum can be 1e-12. Every
quantity here is therefore computed without subtracting a probability from 1, and the stopping rule is relative.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from einops import rearrange
from jaxtyping import Bool, Float, Int
from scipy.linalg import helmert
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from probes.arrays import WORKING_NUMBERS
from probes.protocol import Array

# Past this many unknowns the Hessian is never formed, and a step is found by conjugate gradients.
MOST_DIRECT_UNKNOWNS = 400
_MOST_STEPS = 200
_MOST_RESIZES = 60
_DAMPING = 1e-14
# A step that promises less than this share of the loss is the last: it leaves an error of about its square.
_CONVERGED = 1e-12


def contrasts(classes: int) -> Float[Array, "label free"]:
    """Maps the unknowns to class scores that sum to zero, scaled so that the penalty is scikit-learn's."""
    return np.array([[-0.5], [0.5]]) if classes == 2 else np.asarray(helmert(classes).T)


@dataclass(frozen=True)
class _Objective:
    """The class axis comes first, because NumPy is slow to reduce over a short last axis."""

    design: Float[Array, "problem n feature"]
    truth: Bool[Array, "label problem n"]
    basis: Float[Array, "label free"]
    penalty: Float[Array, " feature"]

    def select(self, problems: Bool[Array, " problem"]) -> "_Objective":
        return _Objective(self.design[problems], self.truth[:, problems], self.basis, self.penalty)

    def leads(self, weights: Float[Array, "problem free feature"]) -> Float[Array, "label problem n"]:
        """How far each class's score is above the true class's."""
        scores: Array = np.einsum("kf,pfn->kpn", self.basis, weights @ self.design.mT, order="C")
        scores -= (scores * self.truth).sum(axis=0)
        return scores

    def pull_back(self, slopes: Float[Array, "label problem n"]) -> Float[Array, "problem free feature"]:
        """The transpose of `leads`: turns slopes in the leads into slopes in the weights."""
        rivals = slopes * ~self.truth
        pulled: Array = np.einsum("kf,kpn->pfn", self.basis, rivals - self.truth * rivals.sum(axis=0)) @ self.design
        return pulled

    def loss(self, weights: Array, leads: Array) -> Float[Array, " problem"]:
        top = leads.max(axis=0)
        rest = (np.exp(leads - top) * ~self.truth).sum(axis=0) + np.expm1(-top)
        total: Array = np.einsum("pn->p", top + np.log1p(rest)) + _inner(weights, weights * self.penalty) / 2
        return total

    def newton_step(
        self, chances: Float[Array, "label problem n"], loss: Array, gradient: Array, accuracy: float
    ) -> Array:
        _, free, features = gradient.shape
        # After a long step every probability may round to 0 or 1, which would leave the intercepts no curvature.
        ridge = np.where(self.penalty > 0, self.penalty, _DAMPING * loss[:, None, None])
        expected = np.einsum("kf,kpn->fpn", self.basis, chances)
        # Forming the Hessian takes free^2 copies of the design.
        affordable = free == 1 or free**2 * self.design[0].size <= WORKING_NUMBERS
        if affordable and free * features <= MOST_DIRECT_UNKNOWNS:
            return self._solved_step(chances, expected, ridge, gradient)
        return self._iterated_step(chances, expected, ridge, gradient, accuracy)

    def _solved_step(self, chances: Array, expected: Array, ridge: Array, gradient: Array) -> Array:
        problems, free, features = gradient.shape
        deviations = self.basis[:, :, None, None] - expected
        curvature = np.einsum("kfpn,kgpn->pfgn", deviations * chances[:, None], deviations)
        weighted = rearrange(curvature[:, :, None] * self.design.mT[:, None, :, None], "p f i g n -> p (f i g) n")
        hessian = (weighted @ self.design).reshape(problems, free * features, -1)
        # Where one class separates and others overlap, rounding can leave no curvature at all in some direction.
        diagonal = np.einsum("pii->pi", hessian)
        diagonal += _DAMPING * diagonal + np.tile(ridge[:, 0], free)
        return np.linalg.solve(hessian, -gradient.reshape(problems, -1, 1)).reshape(gradient.shape)

    def _iterated_step(self, chances: Array, expected: Array, ridge: Array, gradient: Array, accuracy: float) -> Array:
        def times_hessian(flat: Array) -> Array:
            direction = flat.reshape(gradient.shape)
            leads = self.leads(direction)
            product = self.pull_back(chances * (leads - (chances * leads).sum(axis=0))) + direction * ridge
            return np.ravel(product)

        each_class = zip(chances, self.basis[:, :, None, None], strict=True)
        variances = sum(chance * (contrast - expected) ** 2 for chance, contrast in each_class)
        scale = np.ravel(rearrange(variances, "f p n -> p f n") @ self.design**2 + ridge) ** -0.5
        system = LinearOperator((scale.size,) * 2, lambda flat: scale * times_hessian(scale * flat), dtype=float)
        step, _ = cg(system, -scale * gradient.ravel(), rtol=accuracy, maxiter=scale.size)
        return np.reshape(scale * step, gradient.shape)


def solve(
    features: Float[Array, "problem n rank"], codes: Int[Array, "problem n"], C: float
) -> tuple[Float[Array, "problem label rank"], Float[Array, "problem label"]]:
    """The optimal weights and intercepts. Features should be centred and uncorrelated, to keep steps well posed."""
    problems, rows, rank = features.shape
    classes = int(codes.max()) + 1
    basis = contrasts(classes)
    objective = _Objective(
        design=np.concatenate([features, np.ones((problems, rows, 1))], axis=2),
        truth=codes == np.arange(classes)[:, None, None],
        basis=basis,
        penalty=np.append(np.full(rank, 1 / C), 0),
    )
    solution = np.zeros((problems, classes - 1, rank + 1))
    active, weights = np.arange(problems), solution.copy()
    promised = np.ones(problems)
    for _ in range(_MOST_STEPS):
        leads = objective.leads(weights)
        chances = np.exp(leads - leads.max(axis=0))
        chances /= chances.sum(axis=0)
        gradient = objective.pull_back(chances) + weights * objective.penalty
        loss = objective.loss(weights, leads)
        step = objective.newton_step(chances, loss, gradient, float(np.clip(promised.max() ** 0.5, 1e-6, 0.1)))
        fall = -_inner(gradient, step)
        promised = np.abs(fall) / loss
        weights += _step_size(objective, weights, leads, step, loss, fall)[:, None, None] * step
        solution[active] = weights
        going = promised > _CONVERGED
        if not going.any():
            break
        if not going.all():
            objective, active, weights = objective.select(going), active[going], weights[going]
    else:
        warnings.warn("The logistic readout did not converge; lower C or standardise.", ConvergenceWarning, 2)
    per_class = basis @ solution
    return per_class[..., :-1], per_class[..., -1]


def _step_size(objective: _Objective, weights: Array, leads: Array, step: Array, loss: Array, fall: Array) -> Array:
    """Halve a step that fails to lower the loss, and double one while that lowers it further.

    Where classes separate, a plain step gains one unit of margin, and the optimum may be thirty away.
    """
    size = np.ones(len(weights))
    # Near the optimum the full step is right, and its gain is too small to measure.
    far = fall > 1e-8 * loss
    if not far.any():
        return size
    change = objective.leads(step)

    def loss_at(size: Array) -> Array:
        return objective.loss(weights + size[:, None, None] * step, leads + size[:, None] * change)

    reached = loss_at(size)
    growing = far & (loss - reached > 0.55 * fall)
    for _ in range(_MOST_RESIZES):
        failing = far & (reached > loss - 1e-4 * size * fall)
        if not (failing | growing).any():
            break
        trial = size * np.where(growing, 2, 0.5)
        tried = loss_at(trial)
        growing &= tried < reached
        size, reached = np.where(failing | growing, (trial, tried), (size, reached))
    return size


def _inner(first: Array, second: Array) -> Float[Array, " problem"]:
    products: Array = np.einsum("pfi,pfi->p", first, second)
    return products
