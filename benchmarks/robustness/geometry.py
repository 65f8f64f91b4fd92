"""Splits what an edit does to a late state into "an edit happened" and "which edit".

The displacement is the mean of edited states less the mean of clean ones. It is fitted on development states, and
everything is scored on test states, which share no concept or carrier with them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from introspection import InputError, stats
from probes import ClassMean, cross_predict

States = Float[np.ndarray, "state d"]
Vector = Float[np.ndarray, " d"]


class Split(NamedTuple):
    clean: States
    edited: States
    targets: States
    """Those of the edited states whose direction was a concept's own."""
    concepts: Shaped[np.ndarray, " target"]
    carriers: Shaped[np.ndarray, " target"]

    def without(self, unit: Vector) -> Split:
        clean, edited, targets = (states - np.outer(states @ unit, unit) for states in self[:3])
        return self._replace(clean=clean, edited=edited, targets=targets)


def displacement(development: Split) -> Vector:
    """As a unit vector."""
    shift: Vector = development.edited.mean(axis=0) - development.clean.mean(axis=0)
    if not shift.any():
        raise InputError("The edit did not move the last state at all; choose a larger dose.")
    shift /= np.linalg.norm(shift)
    return shift


def detection(test: Split, unit: Vector) -> float:
    return _auroc(test.edited @ unit, test.clean @ unit)


def distance_detection(development: Split, test: Split) -> float:
    """By distance from the clean mean.

    Once the displacement is projected out, the two development means are equal, so a refitted direction would be
    rounding noise whatever the states held. This detector can still succeed.
    """
    centre = development.clean.mean(axis=0)
    return _auroc(*(np.linalg.norm(states - centre, axis=1) for states in (test.edited, test.clean)))


def identity(test: Split) -> float:
    """Nearest-centroid accuracy, leaving out one carrier at a time."""
    named = cross_predict(ClassMean(), test.targets, test.concepts, test.carriers, folds=len(set(test.carriers)))
    return float((named == test.concepts).mean())


def share(test: Split, unit: Vector) -> float:
    """Of the edits' summed squared effect, the part that lies along `unit`."""
    effects = test.edited - test.clean.mean(axis=0)
    return float(((effects @ unit) ** 2).sum() / (effects**2).sum())


def _auroc(edited: Float[np.ndarray, " edited"], clean: Float[np.ndarray, " clean"]) -> float:
    return stats.auroc(np.concatenate([edited, clean]), np.repeat([True, False], [len(edited), len(clean)]))
