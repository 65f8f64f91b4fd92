"""The probes' rows: many four-shot problems in one call, against a scikit-learn loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from benchmarks.speed.bench import Bench
from benchmarks.speed.workload import Outputs, Race, Workload
from probes import ClassMean, LogisticReadout, Probe, few_shot

_PROBLEMS, _WIDTH = 600, 2048


def _few_shot(probe: Probe, reference: Callable[[], Any], bench: Bench) -> Race:
    count, generator = _PROBLEMS * bench.scale, np.random.default_rng(0)
    signs = generator.permuted(np.tile([-1, -1, 1, 1], (count, 1)), axis=1)
    classes = np.column_stack([signs, generator.choice([-1, 1], count)])
    # The signal is faint, so that close calls test the agreement.
    signal = 0.1 * classes[..., None] * generator.standard_normal((count, 1, _WIDTH))
    states = (signal + generator.standard_normal(signal.shape)).astype(np.float32)
    # scikit-learn keeps the precision that it is given, and reaches the optimum only in float64.
    precise = states.astype(np.float64)

    def loop(_: int) -> Outputs:
        problems = zip(precise, signs, strict=True)
        return {"answers": [reference().fit(each[:4], labels).predict(each[4:])[0] for each, labels in problems]}

    return Race(count, lambda: {"answers": few_shot(probe, states[:, :4], signs, states[:, 4])}, loop)


WORKLOADS = (
    Workload(
        "class-mean",
        "Four-shot problems of width 2,048, against a loop over NearestCentroid",
        partial(_few_shot, ClassMean(), NearestCentroid),
        target=200,
    ),
    Workload(
        "logistic",
        "The same, against a loop over LogisticRegression run to convergence",
        partial(_few_shot, LogisticReadout(), partial(LogisticRegression, tol=1e-12, max_iter=10_000)),
        target=200,
    ),
)
