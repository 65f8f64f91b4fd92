"""Reduce wide few-shot problems to their inner products, the only pass over the states that a linear probe needs."""

import numpy as np
from jaxtyping import Float
from numpy.typing import DTypeLike

from probes.arrays import chunks
from probes.protocol import Array

_CACHE_BYTES = 2**18


def episode_gram(
    examples: Float[Array, "problem shot d"], queries: Float[Array, "problem d"], dtype: DTypeLike
) -> Float[Array, "problem shot+1 shot+1"]:
    """Inner products among each problem's examples and, last, its query, all measured from its first example.

    Activations share an offset far larger than their differences, which would otherwise be lost to rounding.
    A state that is not finite leaves its mark in the result, which spares the caller a pass to look for one.
    """
    problems, shots, width = examples.shape
    gram = np.zeros((problems, shots + 1, shots + 1), dtype)
    working = np.result_type(examples, queries, dtype)
    parts = list(chunks(problems, (shots + 1) * width * working.itemsize, _CACHE_BYTES))
    buffer = np.empty((parts[0].stop, shots, width), working)
    with np.errstate(all="ignore"):
        for part in parts:
            rows = buffer[: part.stop - part.start]
            rows[:, :-1] = examples[part, 1:]
            rows[:, -1] = queries[part]
            rows -= examples[part, :1].astype(working, copy=False)
            gram[part, 1:, 1:] = np.vecdot(rows[:, :, None], rows[:, None])
    return gram.astype(np.float64, copy=False)
