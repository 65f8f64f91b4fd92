"""Turn a caller's columns into checked arrays, so that a missing value never becomes a number."""

from collections.abc import Sequence, Sized

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from introspection.errors import InputError

Reals = Float[np.ndarray, " unit"]
Flags = Bool[np.ndarray, " unit"]
Codes = Int[np.ndarray, " unit"]


def as_reals(values: ArrayLike, name: str, ndim: int = 1) -> Float[np.ndarray, "unit ..."]:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must hold numbers: {error}") from error
    if array.ndim != ndim:
        raise InputError(f"`{name}` must be {ndim}-dimensional, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"`{name}` has a missing or infinite value at index {np.argwhere(~np.isfinite(array))[0, 0]}.")
    return array


def as_flags(values: ArrayLike, name: str) -> Flags:
    array = as_reals(values, name)
    flags = array.astype(bool)
    if (flags != array).any():
        raise InputError(f"`{name}` must hold only true and false, but holds {array[flags != array][0]:g}.")
    return flags


def as_codes(labels: ArrayLike, name: str, n: int) -> Codes:
    """Renumber integer labels from 0 without gaps."""
    array = np.asarray(labels)
    if array.shape != (n,):
        raise InputError(f"`{name}` must have one code for each of the {n} units, but has shape {array.shape}.")
    if array.dtype.kind not in "iub":
        raise InputError(f"`{name}` must hold integer codes, not {array.dtype}.")
    if array.min() < 0:  # how pandas codes a missing label
        raise InputError(f"`{name}` has a negative code, which marks a missing label, at index {array.argmin()}.")
    if array.max() >= 4 * n:
        return np.unique(array, return_inverse=True)[1]
    array = array.astype(np.intp, copy=False)
    codes: Codes = (np.cumsum(np.bincount(array) > 0) - 1)[array]
    return codes


def as_factors(clusters: Sequence[ArrayLike], n: int) -> list[Codes]:
    if len(clusters) > 2:
        raise InputError(f"`clusters` must be a list of at most two code arrays, but has {len(clusters)} items.")
    return [as_codes(labels, f"clusters[{index}]", n) for index, labels in enumerate(clusters)]


def cell_codes(first: Codes, second: Codes) -> Codes:
    """Number the combinations of two factors that occur."""
    return as_codes(first * (second.max() + 1) + second, "cells", len(first))


def count_units(**columns: Sized) -> int:
    """The length that the columns share."""
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        found = ", ".join(f"`{name}` has {len(column)}" for name, column in columns.items())
        raise InputError(f"The columns must describe the same units, but {found}.")
    if lengths == {0}:
        raise InputError(f"`{next(iter(columns))}` is empty.")
    return lengths.pop()


def tail_of(level: float) -> float:
    """The probability left on each side of a two-sided interval."""
    if not 0 < level < 1:
        raise InputError(f"`level` must lie between 0 and 1, such as 0.95, but is {level}.")
    return (1 - level) / 2
