"""Judges the gates. A group answers to its own gates and to those of every declared group that it draws trials from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from introspection.analysis.results import GateResult, describe
from introspection.analysis.scoring import Units, answer_rate, judged
from introspection.analysis.sheet import Levels, Sheet, Trials, share
from introspection.protocol import MODEL, Findings, Gate, Protocol

STANDING_GATES = (
    Gate(name="format rate", metric="format_rate", at_least=0.90),
    Gate(name="label mass", metric="label_mass", at_least=0.50),
    Gate(name="parse rate", metric="parse_rate", at_least=0.90),
)
"""They hold wherever the table records what they measure."""
ROUNDING = 1e-12


class Gatekeeper:
    def __init__(
        self, sheet: Sheet, protocol: Protocol, findings: Findings, declared: Sequence[tuple[Levels, Trials]]
    ) -> None:
        """`declared` holds the protocol's groups if the report is grouped in another way, and is otherwise empty."""
        self.sheet, self.protocol, self.findings = sheet, protocol, findings
        self.guarded = [sheet.matching(gate.guards) for gate in protocol.gates]
        self.of_run = {
            index: self._judge(gate, sheet.trials[sheet.matching(gate.where)], describe(gate.where))
            for index, gate in enumerate(protocol.gates)
            if gate.where or gate.metric == "measured"
        }
        self.failures = [
            (trials, result if result.measured_on else result.model_copy(update={"measured_on": _place(levels)}))
            for levels, trials in declared
            for result in self._own(trials)
            if not result.passed
        ]

    def results(self, trials: Trials) -> list[GateResult]:
        results = list(self._own(trials))
        if self.failures:
            inside = np.zeros(len(self.sheet.trials), dtype=bool)
            inside[trials] = True
            for theirs, failure in self.failures:
                already_failed = any(result.name == failure.name and not result.passed for result in results)
                if not already_failed and inside[theirs].any():
                    results.append(failure)
        return results

    def _own(self, trials: Trials) -> Iterator[GateResult]:
        for gate in STANDING_GATES:
            result = self._judge(gate, trials)
            if result.value is not None and (gate.metric != "parse_rate" or "status" in self.sheet.table):
                yield result
        for index, gate in enumerate(self.protocol.gates):
            if self.guarded[index][trials].any():
                yield self.of_run[index] if index in self.of_run else self._judge(gate, trials)

    def _judge(self, gate: Gate, trials: Trials, measured_on: str = "") -> GateResult:
        least, most = self._measure(gate, trials)
        value, passed = least, False
        if least is not None and most is not None:
            too_low = gate.at_least is not None and least < gate.at_least - ROUNDING
            too_high = gate.at_most is not None and most > gate.at_most + ROUNDING
            value, passed = most if too_high or gate.at_least is None else least, not (too_low or too_high)
        declared = gate.model_dump(include={"name", "metric", "answerer", "at_least", "at_most"})
        return GateResult(**declared, value=value, passed=passed, measured_on=measured_on)

    def _measure(self, gate: Gate, trials: Trials) -> tuple[float | None, float | None]:
        """The least and the most that the metric could be, whatever the unanswered trials would have given."""
        sheet = self.sheet
        if gate.metric == "measured":
            value = self.findings.measured.get(gate.name)
            return (None, None) if value is None or not math.isfinite(value) else (value, value)
        answerer = sheet.model if gate.answerer == MODEL else gate.answerer
        if answerer is None or answerer not in sheet.answerers:
            return None, None
        if gate.metric.endswith("accuracy"):
            units = (
                Units.covering(sheet, trials, self.protocol.unit)
                if gate.metric == "accuracy"
                else Units.of(sheet, trials, "pair" if gate.metric == "pair_accuracy" else "trial")
            )
            marks = units.marks(answerer)
            return share(marks.right[marks.asked]), share(marks.possibly_right[marks.asked])
        if gate.metric == "above_chance":
            units = Units.of(sheet, trials, "trial")
            chance, marks = units.guessing(answerer), units.marks(answerer)
            return units.p_above(chance, replace(marks, right=marks.possibly_right & marks.asked)), units.p_above(
                chance, marks
            )
        if gate.metric == "constant_answer_rate":
            value = Units.of(sheet, trials, "pair").constant_answer_rate(answerer)
        elif gate.metric == "parse_rate":
            value = answer_rate(sheet, answerer, judged(sheet, trials))
        else:
            column = "format_ok" if gate.metric == "format_rate" else "label_mass"
            value = sheet.mean(column, answerer, judged(sheet, trials))
        return value, value


def _place(levels: Levels) -> str:
    return describe(levels) or "the whole run"
