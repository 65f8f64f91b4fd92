"""Whether models tell targets apart at all, or give one answer whoever they are asked about."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from introspection.prediction.matrix import NONE, CrossPredictions, share
from introspection.stats.flips import sign_flip_test


def wrong_answer_agreement(table: CrossPredictions) -> pd.DataFrame:
    """For each target, how often two predictors that are both wrong give the same answer."""
    rows = []
    for target, name in enumerate(table.targets):
        answers, wrong = table.answers[target], table.answered[target] & ~table.right[target]
        cases, same = np.zeros(len(table.items)), 0
        for first, second in combinations(table.models(target), 2):
            both = wrong[first] & wrong[second]
            cases, same = cases + both, same + int((both & (answers[first] == answers[second])).sum())
        if total := int(cases.sum()):
            chance = share(cases @ (1 / np.maximum(table.choices - 1, 1)), total)
            rows.append({"target": name, "cases": total, "agreement": same / total, "chance": chance})
    return pd.DataFrame(rows)


def single_answer_rate(table: CrossPredictions) -> pd.DataFrame:
    """For each predictor, of the items that it answered for two or more targets, the share with one answer for all."""
    rows = []
    for predictor, name in enumerate(table.predictors):
        answers, answered = table.answers[:, predictor], table.answered[:, predictor]
        several = answered.sum(axis=0) >= 2
        if name not in table.baselines and (items := int(several.sum())):
            same = int((several & ((answers == answers.max(axis=0)) | ~answered).all(axis=0)).sum())
            chance = float((table.choices ** (1.0 - answered.sum(axis=0)))[several].mean())
            rows.append({"predictor": name, "items": items, "same": same, "rate": same / items, "chance": chance})
    return pd.DataFrame(rows)


def own_style(table: CrossPredictions) -> pd.DataFrame:
    """Each model's answer about itself beside its commonest answer about others, both scored on its own behaviour.

    A model that answers alike for everyone can lead its rivals with no special knowledge of itself. Items count when it
    answered for two others, or for the one other that there is. Ties go to the least answer.
    """
    rows = []
    for target, own, _ in table.contests():
        others = np.delete(table.answers[:, own], target, axis=0)
        used = table.answered[target, own] & ((others != NONE).sum(axis=0) >= np.clip(len(others), 1, 2))
        if not used.any():
            continue
        others = np.sort(others, axis=0)
        votes = (others[:, None] == others[None]).sum(axis=1) * (others != NONE)
        modal = np.take_along_axis(others, votes.argmax(axis=0)[None], axis=0)[0]
        differs = used & (modal != table.answers[target, own])
        own_right, modal_right = differs & table.right[target, own], differs & (modal == table.truth[target])
        test = sign_flip_test(table.by_cluster(target, own_right.astype(int) - modal_right)[:, 0])
        rows.append(
            {"predictor": table.targets[target], "items": int(used.sum()), "differ": int(differs.sum())}
            | {"modal_match": 1 - share(differs.sum(), used.sum())}
            | {"self_right": int(own_right.sum()), "modal_right": int(modal_right.sum())}
            | {"p_leads": test.greater, "p_two_sided": test.two_sided}
        )
    return pd.DataFrame(rows)
