"""What the logits carry once a standing preference for one answer is removed.

Both measures compare several trials, so they are diagnostics and not the model's answer.
"""

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from introspection.errors import InputError
from introspection.stats.arrays import as_codes, as_reals, count_units


def gap_moves_right_way(truth_margin: ArrayLike, pair_codes: ArrayLike) -> float:
    """The share of twin pairs whose logit gap moves towards the truth. Ties count a half, so blindness gives 0.5.

    `truth_margin` is each trial's logit of the truth minus that of the other option. Twins have opposite truths,
    so a bias cancels in the sum of their margins.
    """
    margins = as_reals(truth_margin, "truth_margin")
    pairs = as_codes(pair_codes, "pair_codes", count_units(truth_margin=margins))
    sizes = np.bincount(pairs)[pairs]
    if (sizes != 2).any():
        index = np.argmax(sizes != 2)
        raise InputError(f"A twin pair has two trials, but the pair of the trial at index {index} has {sizes[index]}.")
    return float((np.sign(np.bincount(pairs, margins)).mean() + 1) / 2)


def centred_choices(logprobs: ArrayLike, group_codes: ArrayLike) -> Int[np.ndarray, " trial"]:
    """The option each trial chooses once each option's mean over the trials of its group is removed.

    `logprobs` is [trial, option]. A group should hold every truth equally often. Ties go to the first option.
    """
    logprobs = as_reals(logprobs, "logprobs", ndim=2)
    groups = as_codes(group_codes, "group_codes", count_units(logprobs=logprobs))
    sizes = np.bincount(groups)[groups]
    if sizes.min() < 2:
        raise InputError(f"The trial at index {sizes.argmin()} is alone in its group, so centring leaves nothing.")
    means = np.column_stack([np.bincount(groups, option)[groups] / sizes for option in logprobs.T])
    choices: Int[np.ndarray, " trial"] = (logprobs - means).argmax(axis=1)
    return choices
