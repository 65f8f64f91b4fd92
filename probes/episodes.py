"""Many small problems, each with its own labelled examples and one query."""

from typing import Any

import numpy as np
from jaxtyping import Int, Shaped
from numpy.typing import ArrayLike

from probes.arrays import as_states, chunks, encode, require_finite
from probes.class_mean import ClassMean
from probes.logistic import LogisticReadout
from probes.protocol import (
    Array,
    Probe,
    ProbeError,
    blamed_on,
    checked_answers,
    fit_and_predict,
    fresh,
    optional_method,
)

_NUMBERS_PER_CALL = 2**24


def few_shot(probe: Probe, examples: ArrayLike, labels: ArrayLike, queries: ArrayLike) -> Shaped[Array, " problem"]:
    """Fit the probe afresh on each problem's examples, and return its label for that problem's query.

    `examples` is `[problem, shot, d]`, `labels` is `[problem, shot]` and `queries` is `[problem, d]`. A probe with a
    method `predict_few_shot(examples, codes, queries)` is handed many problems in a call. There each problem's
    labels are coded 0 to k - 1 in sorted order, every problem in a call has the same k, and the answers are codes.
    """
    examples = as_states(examples, "examples", ("problem", "shot", "d"))
    queries = as_states(queries, "queries", ("problem", "d"))
    with blamed_on("labels must have shape [problem, shot]"):
        labels = np.asarray(labels)
    problems, shots, width = examples.shape
    if labels.shape != (problems, shots) or queries.shape != (problems, width):
        raise ProbeError(
            f"Examples of shape {examples.shape} need labels of shape {(problems, shots)} and queries of shape "
            f"{(problems, width)}, but got {labels.shape} and {queries.shape}."
        )
    if problems == 0:
        return labels.flatten()
    codes, classes = _ranks(encode(labels, "labels")[1])
    if classes.min() < 2:
        raise ProbeError(f"Problem {classes.argmin()} has fewer than two classes among its examples.")

    if optional_method(probe, "predict_few_shot") is None:
        require_finite(examples, "examples")
        require_finite(queries, "queries")
        return few_shot_loop(probe, examples, labels, queries)
    try:
        answers = _in_batches(probe, examples, codes, queries, classes)
    except ProbeError:
        # A built-in probe finds these as it goes, but cannot say which problem they are in.
        require_finite(examples, "examples")
        require_finite(queries, "queries")
        raise
    predictions: Array = labels[np.arange(problems), (codes == answers[:, None]).argmax(axis=1)]
    return predictions


def few_shot_loop(probe: Probe, examples: Array, labels: Array, queries: Array) -> Shaped[Array, " problem"]:
    """One `fit` and one `predict` for each problem: what a batched path must equal."""
    each = zip(examples, labels, queries[:, None], strict=True)
    return np.concatenate([fit_and_predict(probe, states.copy(), names, query.copy()) for states, names, query in each])


def _in_batches(probe: Probe, examples: Array, codes: Array, queries: Array, classes: Array) -> Int[Array, " problem"]:
    source = f"{type(probe).__name__}.predict_few_shot"
    # These check their input as they go, and change neither it nor themselves.
    built_in = type(probe) in (ClassMean, LogisticReadout)
    solver: Any = probe if built_in else fresh(probe)
    answers = np.empty(len(codes), np.intp)
    for count in np.unique(classes):
        alike = np.flatnonzero(classes == count)
        for part in chunks(len(alike), examples[0].size, _NUMBERS_PER_CALL):
            # A copy or a scan of the states would each take as long as a built-in probe's whole answer.
            chosen = part if built_in and len(alike) == len(codes) else alike[part]
            states, asked = examples[chosen], queries[chosen]
            if not built_in:
                require_finite(states, "examples")
                require_finite(asked, "queries")
            with blamed_on(f"{source} failed"):
                given = np.asarray(solver.predict_few_shot(states, codes[chosen], asked))
            answers[chosen] = checked_answers(given, np.arange(count), len(asked), source)
    return answers


def _ranks(codes: Int[Array, "problem shot"]) -> tuple[Int[Array, "problem shot"], Int[Array, " problem"]]:
    """Each problem's classes renumbered from 0 without gaps, in the same order, and how many it has."""
    problems = np.arange(len(codes))[:, None]
    stride = codes.max(initial=0) + 1
    pairs, places = np.unique(problems * stride + codes, return_inverse=True)
    classes = np.bincount(pairs // stride, minlength=len(codes))
    return places - (classes.cumsum() - classes)[:, None], classes
