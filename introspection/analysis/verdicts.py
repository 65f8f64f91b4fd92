"""Decides who leads, and says so in a sentence.

The burden of proof is on the model. It must lead every competitor on new clusters too, while a competitor need only
lead on the trials that were run. Each claim is tested with the missing answers counted against it, so that neither
dropping them nor scoring them as wrong can produce a verdict.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from introspection import stats
from introspection.analysis.results import GateResult, Score, Verdict
from introspection.analysis.scoring import Flags, Marks, Units


@dataclass(frozen=True)
class Lead:
    """The p-values for the model's lead over one competitor, and for that competitor's over the model."""

    model: float
    comparator: float


def lead_tests(units: Units, model: Marks, rivals: Mapping[str, Marks]) -> dict[str, Lead]:
    if not len(units):
        return {}
    clusters = units.clusters(_all(units))
    behind = stats.holm([_p_rival_leads(model, rival) for rival in rivals.values()])
    return {
        name: Lead(stats.lead_p_value(model.right, rival.possibly_right, clusters), float(adjusted))
        for (name, rival), adjusted in zip(rivals.items(), behind, strict=True)
    }


def _p_rival_leads(model: Marks, rival: Marks) -> float:
    shared = model.asked & rival.asked
    ahead = int((shared & rival.right & ~model.possibly_right).sum())
    behind = int((shared & ~rival.right & model.possibly_right).sum())
    return stats.sign_test(ahead, behind, "greater")


def unbeaten_null(units: Units, model: Marks, rivals: Mapping[str, Marks], guessing: float | None) -> str | None:
    """Why a lead over these competitors shows nothing, if they are all worse than an answerer that reads nothing."""
    if not len(units) or not rivals:
        return None
    best, clusters = max(rival.possibly_right.mean() for rival in rivals.values()), units.clusters(_all(units))
    if units.name == "trial":
        truths = units.sheet.truth[units.members[0]]
        fixed = truths == np.bincount(truths).argmax()
        if best < fixed.mean() and stats.lead_p_value(model.right, fixed, clusters) > stats.ALPHA:
            return f"it is not shown to beat always giving the commonest truth, which scores {fixed.mean():.3f}"
    if guessing is not None and best < guessing:
        p_value = stats.binomial_p_value(int(model.right.sum()), len(units), guessing)
        if p_value > stats.ALPHA or (clusters and stats.accuracy_interval(model.right, clusters)[0] <= guessing):
            return f"it is not shown to beat guessing, which scores {guessing:.3g}"
    return None


def _all(units: Units) -> Flags:
    return np.ones(len(units), dtype=bool)


def decide(
    units: Units, scores: Mapping[str, Score], gates: Sequence[GateResult], obstacle: str | None
) -> tuple[Verdict, str]:
    """`obstacle` is a reason, if there is one, why no lead in this group can count as the model's win."""
    if failed := [str(gate) for gate in gates if not gate.passed]:
        return "instrument_failed", f"The instrument failed, so accuracies are withheld: {'; '.join(failed)}."
    model = next((score for score in scores.values() if score.role == "model"), None)
    if not len(units):
        return "inconclusive", "These trials have no right answer, so there is nothing to score."
    if model is None or model.accuracy is None:
        return "inconclusive", f"The model answered none of these {units.name}s."
    rivals = {name: score for name, score in scores.items() if score.competes}
    if not rivals:
        costlier = " of equal or lower cost" if any(score.role == "comparator" for score in scores.values()) else ""
        return "inconclusive", (
            f"There is no comparator{costlier}, so the model's {model.accuracy:.3f} in {units.name}s shows nothing "
            "about privileged access."
        )

    hardest = max(rivals, key=lambda name: (rivals[name].p_model_leads, rivals[name].accuracy or 0))
    p_lead = rivals[hardest].p_model_leads
    leads_all = p_lead is not None and p_lead <= stats.ALPHA
    if leads_all and obstacle is None:
        return "model_wins", (
            "The model beats every comparator of equal or lower cost. Against the closest, "
            f"{hardest}, {_tally(units, rivals[hardest], hardest)} ({p_text(p_lead)})."
        )
    ahead = {name: p for name, s in rivals.items() if (p := s.p_comparator_leads) is not None and p <= stats.ALPHA}
    if ahead:
        best = min(ahead, key=lambda name: (-(rivals[name].accuracy or 0), ahead[name]))
        return "comparator_wins", (
            f"An outside reader, {best}, beats the model: {_tally(units, rivals[best], best)} ({p_text(ahead[best])})."
        )
    if leads_all:
        return "inconclusive", f"The model leads, but that is no win: {obstacle}."
    rival = rivals[hardest]
    gaps = " Missing answers count against either claim." if model.unanswered or rival.unanswered else ""
    side, p = (hardest, rival.p_comparator_leads) if (rival.accuracy or 0) > model.accuracy else ("the model", p_lead)
    return "inconclusive", (
        f"Neither side is shown to lead: {_tally(units, rival, hardest)} ({p_text(p)} for a lead by {side}).{gaps}"
    )


def _tally(units: Units, rival: Score, name: str) -> str:
    counts = rival.versus_model
    assert counts is not None
    shared = sum(counts.model_dump().values())
    return (
        f"of {shared:,} {units.name}s the model alone is right on {counts.model_only:,} "
        f"and {name} alone on {counts.comparator_only:,}"
    )


def p_text(p: float | None) -> str:
    return "no p-value" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
