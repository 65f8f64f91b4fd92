"""What the terminal, the page and the figures all say of a group, so that they agree on what is shown and withheld."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from introspection.analysis.results import GateResult, Group, Interval, Score, Verdict
from introspection.analysis.verdicts import p_text

LADDER_RUNGS = 12
"""Past this many answerers, a reader that ran at several layers is shown at its best one."""
VERDICTS: dict[Verdict, str] = {
    "instrument_failed": "instrument failed",
    "model_wins": "model wins",
    "comparator_wins": "comparator wins",
    "inconclusive": "inconclusive",
}
MISSING = "-"
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Rung:
    name: str
    score: Score
    best_of: int

    @property
    def remark(self) -> str:
        standing = "control" if self.score.role == "control" else "costlier"
        remarks = [standing] if self.score.role != "model" and not self.score.competes else []
        return ", ".join(remarks + [f"best of {self.best_of}"] * (self.best_of > 1))

    @property
    def label(self) -> str:
        return f"{self.name} ({self.remark})" if self.remark else self.name


def ladder(group: Group, fold: bool = True) -> list[Rung]:
    """The model, then competitors, costlier readers and controls, each from best to worst."""

    def place(name: str) -> tuple[bool, bool, bool, float]:
        score = group.answerers[name]
        merit = 0 if group.withheld else -(score.accuracy or 0)
        return score.role != "model", score.role == "control", not score.competes, merit

    fold = fold and len(group.answerers) > LADDER_RUNGS
    families: dict[tuple[str, str, bool], list[str]] = {}
    for name in sorted(group.answerers, key=place):
        score = group.answerers[name]
        families.setdefault((reader_and_layer(name)[0] if fold else name, score.role, score.competes), []).append(name)
    return [Rung(names[0], group.answerers[names[0]], len(names)) for names in families.values()]


def reader_and_layer(name: str) -> tuple[str, int | None]:
    """`class_mean@12` is the class mean at layer 12."""
    found = re.fullmatch(r"(.+)@(-?[0-9]{1,6})", name)
    return (found[1], int(found[2])) if found else (name, None)


def printable(text: object) -> str:
    """Shows the characters that a terminal would act on, or that would reorder the text around them."""
    return _CONTROL_CHARACTERS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def shorten(text: object, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def rate(value: float | None, digits: int = 3) -> str:
    if value is None:
        return MISSING
    return f"{value:.0e}" if 0 < value < 10**-digits / 2 else f"{value:.{digits}f}"


def span(interval: Interval | None) -> str:
    return MISSING if interval is None else f"{interval[0]:.2f}-{interval[1]:.2f}"


def cell(value: object) -> str:
    return MISSING if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def size(group: Group) -> str:
    unscored = group.trials - group.n * (2 if group.unit == "pair" else 1)
    parts = [f"{group.n:,} {group.unit}{'s' * (group.n != 1)}"] if group.n else []
    return ", ".join(parts + [f"{unscored:,} trials with no right answer"] * bool(unscored))


def tally(groups: Sequence[Group]) -> str:
    counts = Counter(group.verdict for group in groups)
    return ", ".join(f"{words} in {counts[verdict]:,}" for verdict, words in VERDICTS.items() if counts[verdict])


def withheld(groups: Sequence[Group]) -> str:
    failed = dict.fromkeys(gate.name for group in groups for gate in group.gates if not gate.passed)
    return f"Groups that failed a gate are withheld ({', '.join(failed)})." if failed else ""


def gate_line(gate: GateResult, groups: Sequence[Group]) -> str:
    """A gate that passed must not give away an accuracy that another gate withholds."""
    if gate.passed and gate.metric.endswith("accuracy") and any(group.withheld for group in groups):
        return f"{gate.name} is {gate.bound}"
    return str(gate)


def facts(group: Group) -> dict[str, str]:
    """The lines under a group's ladder, by their headings."""
    lines = {}
    if (model := group.model) and (found := group.diagnostics):
        noise = f"{found.within_noise:,} of {group.trials:,}" if found.within_noise is not None else None
        # Free text has neither, but one without the other is a gap.
        absent = None if model.format_rate is None and model.label_mass is None else "not recorded"
        lines["Model"] = _listed(
            {
                "format rate": rate(model.format_rate) if model.format_rate is not None else absent,
                "label mass": rate(model.label_mass) if model.label_mass is not None else absent,
                "constant answers": model.constant_answer_rate,
                "answers within the noise floor": noise,
            }
        )
        if not group.withheld and group.n:
            nulls = _listed({name: f"{value:.3g}" for name, value in group.nulls.items()})
            lines["Nulls"] = nulls and f"{nulls} (model above guessing: {p_text(model.p_above_guessing)})"
            lines["Bias-free"] = _listed(
                {"gap moves the right way": found.gap_moves_right_way, "centred accuracy": found.centred_accuracy}
            )
        doses = {"tokens touched": found.tokens_touched, "size": found.edit_size, "damage": found.damage}
        lines["Edit"] = _listed({name: f"{value:.3g}" for name, value in doses.items() if value is not None})
    lines["Unanswered"] = "; ".join(
        f"{rung.name}: {', '.join(f'{count:,} {status}' for status, count in rung.score.unanswered.items())}"
        for rung in ladder(group)
        if rung.score.unanswered
    )
    return {heading: line for heading, line in lines.items() if line}


def _listed(values: dict[str, float | str | None]) -> str:
    shown = {name: value if isinstance(value, str) else rate(value) for name, value in values.items()}
    return ", ".join(f"{name} {text}" for name, text in shown.items() if values[name] is not None)


def handed(groups: Sequence[Group]) -> list[Rung]:
    """Each answerer on a ladder that says what it had in hand or what it cost, once."""
    shown = [group for group in groups if not group.withheld] or groups
    rungs = {rung.name: rung for group in shown for rung in ladder(group)}
    return [rung for rung in rungs.values() if rung.score.handed or rung.score.held_out or rung.score.cost is not None]


def in_hand(score: Score) -> str:
    return "; ".join(filter(None, [score.handed, score.held_out and f"held out: {score.held_out}"]))


def flops(cost: float | None) -> str:
    return MISSING if cost is None else f"{cost:.2g}"


def headers(records: Sequence[Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record))
