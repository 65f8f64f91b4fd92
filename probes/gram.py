"""Reduce wide few-shot problems to their inner products, the only pass over the states that a linear probe needs."""

from math import prod
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import DTypeLike

from probes.arrays import chunks
from probes.protocol import Array

# Problems are taken a few at a time, so that their differences stay in the processor's cache.
_CACHE_BYTES = 2**20
_CACHE_LINE = 64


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
    buffer = _aligned_empty((parts[0].stop, shots, width), working)
    with np.errstate(all="ignore"):
        # NumPy copies rows that are shorter than its buffer before it subtracts them. `errstate` restores the size.
        np.setbufsize(1024)
        for part in parts:
            rows, origin = buffer[: part.stop - part.start], examples[part, 0].astype(working, copy=False)
            np.subtract(examples[part, 1:], origin[:, None], out=rows[:, :-1])
            np.subtract(queries[part], origin, out=rows[:, -1])
            for row in range(shots):
                np.vecdot(rows[:, row, None], rows[:, row:], out=gram[part, row + 1, row + 1 :])
    upper, lower = np.triu_indices(shots + 1, 1)
    gram[:, lower, upper] = gram[:, upper, lower]
    return gram.astype(np.float64, copy=False)


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`, but starting on a cache line, where inner products run a quarter faster."""
    raw = np.empty(prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer=raw.data, offset=-raw.ctypes.data % _CACHE_LINE)
