"""One verdict for each target. Its rivals are the comparators, and a cluster is the unit.

The target wins if it leads every rival by the exact sign-flip test over clusters, with Holm's adjustment over targets.
A rival wins if it does better in more clusters than it does worse, by the exact sign test, with Holm's adjustment over
rivals. Each claim is tested with the missing answers counted against it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from introspection.analysis.results import Verdict
from introspection.analysis.verdicts import p_text
from introspection.prediction.matrix import CrossPredictions
from introspection.stats import ALPHA, holm, sign_test
from introspection.stats.flips import sign_flip_test


class Judgement(NamedTuple):
    verdict: Verdict
    sentence: str
    rival: str | None = None
    p_model_leads: float | None = None
    p_comparator_leads: float | None = None


def judge(table: CrossPredictions, cluster: str = "cluster") -> dict[str, Judgement]:
    """`cluster` is what the sentences call one."""
    found = dict.fromkeys(
        table.targets, Judgement("inconclusive", "There are no items on which both it and a rival were asked.")
    )
    contests = list(table.contests())
    leads, deficits = [], []
    for target, own, rivals in contests:
        right = table.right[target].astype(int)
        possibly = right | ~table.answered[target]
        leads.append(table.by_cluster(target, right[own] - possibly[rivals]).T)
        deficits.append(table.by_cluster(target, right[rivals] - possibly[own]).T)
    p_leads = [np.array([sign_flip_test(lead).greater for lead in each]) for each in leads]
    adjusted = holm([p.max() for p in p_leads]).tolist()
    for at, (target, own, rivals) in enumerate(contests):
        p_behind = holm([sign_test(int((d > 0).sum()), int((d < 0).sum()), "greater") for d in deficits[at]])
        strength = table.right[target, rivals].sum(axis=1)
        verdict: Verdict
        if adjusted[at] <= ALPHA:
            verdict, chosen, p = "model_wins", p_leads[at].argmax(), adjusted[at]
            opening = "It predicts itself better than every rival does. The closest is {}"
        elif p_behind.min() <= ALPHA:
            verdict, chosen = "comparator_wins", np.where(p_behind <= ALPHA, strength, -1).argmax()
            opening, p = "{} predicts it better than it predicts itself", p_behind[chosen]
        else:
            verdict, chosen = "inconclusive", strength.argmax()
            is_behind = strength[chosen] > table.right[target, own].sum()
            p, side = (p_behind[chosen], "the rival") if is_behind else (adjusted[at], "the target")
            opening = "Neither side is shown to lead. The best rival is {}"
        rival = table.predictors[rivals[chosen]]
        shared = table.answered[target, own] & table.answered[target, rivals[chosen]]
        mine, theirs = table.by_cluster(target, table.right[target, [own, rivals[chosen]]] & shared).T
        sentence = (
            f"{opening.format(rival)}: the target does better in {(mine > theirs).sum():,} and worse in "
            f"{(mine < theirs).sum():,} of {len(mine):,} {cluster}s "
            f"({p_text(p)}{f' for a lead by {side}' if verdict == 'inconclusive' else ''})."
        )
        found[table.targets[target]] = Judgement(verdict, sentence, rival, adjusted[at], float(p_behind[chosen]))
    return found
