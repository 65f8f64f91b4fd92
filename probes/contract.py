"""The contract that every probe must meet before its score can stand beside a model's.

Each check is one way in which a probe gives a plausible wrong number. The data is synthetic and seeded. A planted
signal lies along every dimension, so that trees and neighbours find it as easily as linear readers. Checks that
compare answers use noise, where answers are fragile and any dependence shows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probes.episodes import few_shot, few_shot_loop
from probes.protocol import Array, Probe, ProbeError, blamed_on, fit_and_predict, flops, fresh, optional_method

_WIDTH = 16
_TRAIN, _TEST = 120, 240


def check_probe(probe: Probe) -> None:
    """Run every check on copies of the probe, and raise one `ProbeError` that lists those that failed."""
    if isinstance(probe, type):
        raise ProbeError(f"check_probe needs an instance: write {probe.__name__}().")
    failures = []
    for name, check in CHECKS.items():
        try:
            with blamed_on("raised an error"):
                check(probe)
        except ProbeError as error:
            failures.append(f"- {name}: {error}")
    if failures:
        heading = f"{type(probe).__name__} failed {len(failures)} of {len(CHECKS)} checks:"
        raise ProbeError("\n".join([heading, *failures]))


def _problem(names: Sequence[Any] = (0, 1), signal: float = 0.0, seed: int = 0) -> tuple[Array, Array, Array, Array]:
    """Training states and labels, then test states and labels."""
    random = np.random.default_rng(seed)
    codes = np.concatenate([random.permutation(count) % len(names) for count in (_TRAIN, _TEST)])
    centres = signal * random.choice([-1, 1], (len(names), _WIDTH))
    states = (centres[codes] + random.normal(size=(len(codes), _WIDTH))).astype(np.float32)
    labels = np.array(names)[codes]
    return states[:_TRAIN], labels[:_TRAIN], states[_TRAIN:], labels[_TRAIN:]


def _require(holds: bool | np.bool_, complaint: str) -> None:
    if not holds:
        raise ProbeError(complaint)


def _accuracy(probe: Probe, names: Sequence[Any], signal: float) -> float:
    states, labels, queries, truth = _problem(names, signal)
    return float(np.mean(fit_and_predict(probe, states, labels, queries) == truth))


def _reads(*label_sets: Sequence[Any]) -> Callable[[Probe], None]:
    def check(probe: Probe) -> None:
        for names in label_sets:
            accuracy = _accuracy(probe, names, signal=3.0)
            _require(accuracy >= 0.9, f"scored {accuracy:.2f} on well-separated classes {list(names)}.")

    return check


def _is_at_chance_on_noise(probe: Probe) -> None:
    states, labels, queries, _ = _problem()
    # Real trials come in a regular order, which a probe could score on without reading any state.
    orders = {"alternating": np.arange(_TEST) % 2, "sorted": np.arange(_TEST) * 2 // _TEST}
    answers = fit_and_predict(probe, states, labels, queries)
    for order, truth in orders.items():
        accuracy = np.mean(answers == truth)
        _require(abs(accuracy - 0.5) < 0.15, f"scored {accuracy:.2f} on pure noise with {order} labels.")


def _repeats(probe: Probe) -> None:
    first, second = (fit_and_predict(probe, *_problem()[:3]) for _ in range(2))
    _require(np.array_equal(first, second), "two fits on the same data disagree; draw from a `random_state`.")


def _leaves_input_alone(probe: Probe) -> None:
    # A cast to the probe's favourite precision copies one of these and not the other.
    for dtype in (np.float32, np.float64):
        states, labels, queries, _ = _problem()
        given = {"training states": states.astype(dtype), "labels": labels, "test states": queries.astype(dtype)}
        before = {name: array.copy() for name, array in given.items()}
        copy = fresh(probe)
        copy.fit(given["training states"], labels)
        copy.predict(given["test states"])
        for name, array in given.items():
            _require(np.array_equal(array, before[name]), f"changed the {name} it was handed.")


def _forgets(probe: Probe) -> None:
    states, labels, queries, _ = _problem()
    used = fresh(probe)
    used.fit(*_problem(signal=3.0, seed=1)[:2])
    used.fit(states.copy(), labels.copy())
    same = np.array_equal(used.predict(queries.copy()), fit_and_predict(probe, states, labels, queries))
    _require(same, "an earlier fit changes the answers after the next one.")


def _answers_each_row_alone(probe: Probe) -> None:
    states, labels, queries, _ = _problem()
    fitted = fresh(probe)
    fitted.fit(states, labels)
    together = np.asarray(fitted.predict(queries.copy()))[:40]
    alone = np.concatenate([fitted.predict(query[None].copy()) for query in queries[:40]])
    among_others = np.asarray(fitted.predict(np.concatenate([queries[40:] + 5, queries[:40]])))[-40:]
    same = np.array_equal(together, alone) and np.array_equal(together, among_others)
    _require(same, "the answer for a row depends on the other rows being predicted.")


def _batches_like_the_loop(probe: Probe) -> None:
    if optional_method(probe, "predict_few_shot") is None:
        return
    random = np.random.default_rng(0)
    for pattern in ([0, 0, 1, 1], [0, 1, 1, 1, 1], [0, 0, 1, 1, 2, 2]):
        labels = random.permuted(np.tile(pattern, (40, 1)), axis=1)
        states = random.normal(1, size=(len(labels), len(pattern) + 1, _WIDTH)).astype(np.float32)
        problems = states[:, :-1], labels, states[:, -1]
        differing = np.count_nonzero(few_shot(probe, *problems) != few_shot_loop(probe, *problems))
        _require(not differing, f"predict_few_shot differs from fit and predict on {differing} of 40 problems.")


def _declares_a_usable_cost(probe: Probe) -> None:
    flops(probe, _TRAIN, _WIDTH, 2)


CHECKS: dict[str, Callable[[Probe], None]] = {
    "finds a planted signal": _reads((0, 1), (-1, 1)),
    "is at chance on noise": _is_at_chance_on_noise,
    "repeats": _repeats,
    "leaves its input alone": _leaves_input_alone,
    "forgets on refit": _forgets,
    "takes string labels": _reads(("yes", "no")),
    "takes several classes": _reads((0, 1, 2, 3)),
    "answers each row alone": _answers_each_row_alone,
    "batches like the loop": _batches_like_the_loop,
    "declares a usable cost": _declares_a_usable_cost,
}
