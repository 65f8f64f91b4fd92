"""One verdict for each target. Its rivals are the comparators, and a cluster is the unit.

The target wins if it leads every rival by the exact sign-flip test over clusters, with Holm's adjustment over targets.
It must also lead its own answers about other targets, scored on its own behaviour: a model that gives one answer
whoever it is asked about shows a habit, or skill at the task, and no knowledge of itself in particular.

A rival wins if it does better in more clusters than it does worse, by the exact sign test, with Holm's adjustment over
rivals. Each claim is tested with the missing answers counted against it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from introspection.analysis.results import Verdict
from introspection.analysis.verdicts import p_text
from introspection.prediction.matrix import NONE, CrossPredictions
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
    contests = [_Contest(table, *contest) for contest in table.contests()]
    adjusted = holm([max(*contest.p_leads, contest.p_not_blind) for contest in contests]).tolist()
    return found | {
        table.targets[each.target]: each.judged(p, cluster) for each, p in zip(contests, adjusted, strict=True)
    }


class _Contest:
    def __init__(self, table: CrossPredictions, target: int, own: int, rivals: list[int]) -> None:
        self.table, self.target, self.own, self.rivals = table, target, own, rivals
        right = table.right[target].astype(int)
        possibly = right | ~table.answered[target]
        leads = table.by_cluster(target, right[own] - possibly[rivals]).T
        deficits = table.by_cluster(target, right[rivals] - possibly[own]).T
        self.p_leads = np.array([sign_flip_test(lead).greater for lead in leads])
        self.p_behind = holm([sign_test(int((d > 0).sum()), int((d < 0).sum()), "greater") for d in deficits])
        self.p_not_blind = self._against_itself()

    def _against_itself(self) -> float:
        """For its answer about itself leading its answer about one other target, taken in turn. 0 if it gave none."""
        table, target = self.table, self.target
        others = np.delete(table.answers[:, self.own], target, axis=0)
        if not len(others):
            return 0.0
        turns = np.add.outer(np.arange(len(others)), table.clusters) % len(others)
        other = np.take_along_axis(others, np.where(others != NONE, turns, -1).argmax(axis=0)[None], axis=0)[0]
        if not (usable := (other != NONE) & (table.truth[target] != NONE)).any():
            return 0.0
        leads = usable * (table.right[target, self.own].astype(int) - (other == table.truth[target]))
        return sign_flip_test(table.by_cluster(target, leads)[:, 0]).greater

    def judged(self, p_wins: float, cluster: str) -> Judgement:
        table, target = self.table, self.target
        strength = table.right[target, self.rivals].sum(axis=1)
        verdict: Verdict = "inconclusive"
        if p_wins <= ALPHA:
            verdict, chosen, evidence = "model_wins", self.p_leads.argmax(), p_text(p_wins)
            opening = "It predicts itself better than every rival does. The closest is {}"
        elif self.p_behind.min() <= ALPHA:
            verdict, chosen = "comparator_wins", np.where(self.p_behind <= ALPHA, strength, -1).argmax()
            opening, evidence = "{} predicts it better than it predicts itself", p_text(self.p_behind[chosen])
        elif self.p_leads.max() <= ALPHA and self.p_not_blind > self.p_leads.max():
            chosen, evidence = self.p_leads.argmax(), f"{p_text(p_wins)} for a lead over its own other answers"
            opening = "It leads its rivals, but may answer alike whoever it is asked about. The closest rival is {}"
        else:
            chosen, opening = strength.argmax(), "Neither side is shown to lead. The best rival is {}"
            is_behind = strength[chosen] > table.right[target, self.own].sum()
            p, side = (self.p_behind[chosen], "the rival") if is_behind else (p_wins, "the target")
            evidence = f"{p_text(p)} for a lead by {side}"
        pair = [self.own, self.rivals[chosen]]
        mine, theirs = table.by_cluster(target, table.right[target, pair] & table.answered[target, pair].all(axis=0)).T
        rival = table.predictors[pair[1]]
        sentence = (
            f"{opening.format(rival)}: the target does better in {(mine > theirs).sum():,} and worse in "
            f"{(mine < theirs).sum():,} of {len(mine):,} {cluster}s ({evidence})."
        )
        return Judgement(verdict, sentence, rival, p_wins, float(self.p_behind[chosen]))
