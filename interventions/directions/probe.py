"""The direction in which a linear probe's score rises fastest, in the model's own coordinates.

A pipeline's last step sees transformed states, so its weights are not yet a direction. They are mapped back by passing
each coordinate axis through the earlier steps. That is right for any scaler or projection without knowing its
attributes, and shows up a step that is not linear.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from jaxtyping import Float

from interventions.digest import digest
from interventions.directions.direction import Direction
from interventions.errors import InterventionError

_AXES_AT_ONCE = 512
_TOLERANCE = 1e-4


def probe_direction(
    probe: Any, layer: int | None = None, *, label: Hashable | None = None, name: str | None = None
) -> Direction:
    """From anything fitted that has `coef_`, or a scikit-learn pipeline or search that ends in one.

    It points towards the class `label`; with two classes, by default towards the second of `classes_`.
    """
    *transforms, last = _steps(probe)
    weights, label = _weights(last, label)
    if transforms:
        weights = _mapped_back(weights, transforms)
    source = {
        "method": "probe",
        "steps": [type(step).__name__ for step in (*transforms, last)],
        "digest": digest(weights),
    }
    return Direction(weights, name or ("probe" if label is None else str(label)), layer, None, source)  # type: ignore[arg-type]


def _steps(probe: Any) -> list[Any]:
    probe = getattr(probe, "best_estimator_", probe)
    if not hasattr(probe, "steps"):
        return [probe]
    return [inner for _, step in probe.steps if step not in (None, "passthrough") for inner in _steps(step)]


def _weights(probe: Any, label: Hashable | None) -> tuple[Float[np.ndarray, " feature"], Hashable | None]:
    kind = type(probe).__name__
    if not hasattr(probe, "coef_"):
        raise InterventionError(f"{kind} has no coef_: a direction needs a linear probe that has been fitted")
    rows = np.atleast_2d(np.asarray(probe.coef_, dtype=np.float64))
    classes = np.asarray(getattr(probe, "classes_", range(2 if len(rows) == 1 else len(rows)))).tolist()
    if len(classes) > 2 and (len(rows) != len(classes) or hasattr(probe, "decision_function_shape")):
        raise InterventionError(f"{kind} has no weights for each class, only for pairs; fit it on two classes")
    if label is None and len(classes) == 2:
        return rows[0] if len(rows) == 1 else rows[1] - rows[0], classes[1] if hasattr(probe, "classes_") else None
    if label not in classes:
        raise InterventionError(f"label must be one of the probe's classes, {classes!r:.200}, not {label!r}")
    if len(classes) == 2:
        return _weights(probe, None)[0] * (1 if label == classes[1] else -1), label
    return rows[classes.index(label)], label


def _mapped_back(weights: Float[np.ndarray, " feature"], transforms: list[Any]) -> Float[np.ndarray, " d"]:
    def scores(states: Float[np.ndarray, "n d"]) -> Float[np.ndarray, " n"]:
        # A step may work in place.
        states = states.copy()
        for step in transforms:
            states = step.transform(states)
        return np.asarray(states @ weights)

    names = ", ".join(type(step).__name__ for step in transforms)
    if (width := getattr(transforms[0], "n_features_in_", None)) is None:
        raise InterventionError(f"the steps before the probe ({names}) have not been fitted")
    [origin] = scores(np.zeros((1, width)))
    axes = (np.eye(min(_AXES_AT_ONCE, width - start), width, start) for start in range(0, width, _AXES_AT_ONCE))
    mapped = np.concatenate([scores(some) - origin for some in axes])
    trials = np.random.default_rng(0).standard_normal((8, width)) * np.logspace(0, 4, 8)[:, None]
    errors = np.abs(scores(trials) - origin - trials @ mapped)
    if not (errors <= _TOLERANCE * (np.abs(trials) @ np.abs(mapped))).all():
        raise InterventionError(f"the steps before the probe ({names}) are not linear, so it has no one direction")
    return mapped
