"""From a long table to a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from introspection.analysis.gates import Gatekeeper, without_withheld_rows
from introspection.analysis.groups import Judge
from introspection.analysis.report import Details, Report
from introspection.analysis.sheet import Sheet
from introspection.analysis.tables import Source, read_sheet
from introspection.errors import InputError
from introspection.protocol import MODEL, Answerer, Findings, Protocol, Unit


def analyse(
    table: Source,
    *,
    protocol: Protocol | None = None,
    by: Sequence[str] | None = None,
    answerers: Sequence[Answerer] = (),
    findings: Findings | None = None,
    about: Mapping[str, str] = MappingProxyType({}),
    controls: Sequence[str] = (),
    costly: Sequence[str] = (),
    unit: Unit | None = None,
    details: Details | None = None,
) -> Report:
    """Give each group of trials a verdict.

    `by` and `unit` default to the protocol's. Every answerer competes with the model, unless it is among `controls`
    or `costly`, or its `role` or `cost` in the table excuses it. `about` holds the title lines, and `details` looks up
    the trials that the page's browser shows.
    """
    sheet = read_sheet(table)
    if sheet.model is None:
        raise InputError(
            f"No answerer is named {MODEL!r} or has that role. The answerers are {list(sheet.answerers)[:20]}."
        )
    if unit not in (None, "pair", "trial"):
        raise InputError(f"The unit is 'pair' or 'trial', not {unit!r}.")
    declared, findings = protocol or Protocol(), findings or Findings()
    by = declared.by if by is None else _names(by)
    if "answerer" in by:
        raise InputError("Cannot group by 'answerer': each group compares the answerers with one another.")
    cast = _cast(sheet, answerers, _readers(sheet, controls))
    judge = Judge(sheet, sheet.model, cast, _readers(sheet, costly), unit or declared.unit)

    homes = sheet.split(declared.by)
    regrouped = protocol is not None and set(by) != set(declared.by)
    gatekeeper = Gatekeeper(sheet, declared, findings, homes if regrouped else [])
    home_of = np.empty(len(sheet.trials), dtype=np.intp)
    for index, (_, trials) in enumerate(homes):
        home_of[trials] = index
    asked_at_home = [sheet.present(trials) for _, trials in homes]

    groups, members, withheld = [], [], np.zeros(len(sheet.trials), dtype=bool)
    for levels, trials in sheet.split(by):
        expected = sorted({name for home in np.unique(home_of[trials]) for name in asked_at_home[home]})
        groups.append(judge.group(levels, trials, gatekeeper.results(trials), expected))
        members.append(trials)
        withheld[trials] = groups[-1].withheld
    findings = without_withheld_rows(findings, sheet, withheld)

    notes = []
    if regrouped:
        notes.append(f"This grouping was not declared before the run, which is grouped by {list(declared.by)}.")
    if protocol is not None and judge.unit != declared.unit:
        notes.append(f"The unit declared before the run was the {declared.unit}.")
    if excused := [name for name in _names(controls) + _names(costly) if _was_declared(name, answerers, sheet)]:
        notes.append(f"Declared as competitors, and excused afterwards: {', '.join(dict.fromkeys(excused))}.")
    for gate in declared.gates:
        if unknown := [name for name in gate.guards if name not in sheet.table]:
            notes.append(f"The gate {gate.name!r} guards nothing, as no trial has a factor {unknown[0]!r}.")
    return Report(
        groups=groups,
        about=dict(about),
        protocol=declared,
        findings=findings,
        notes=[*notes, *findings.notes],
        gates=list(gatekeeper.of_run.values()),
        judge=judge,
        members=members,
        details=details,
    )


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _was_declared(name: str, answerers: Sequence[Answerer], sheet: Sheet) -> bool:
    return "comparator" in (sheet.roles.get(name), *(each.role for each in answerers if each.name == name))


def _readers(sheet: Sheet, names: Sequence[str]) -> frozenset[str]:
    readers = [name for name in sheet.answerers if name != sheet.model]
    if unknown := [name for name in _names(names) if name not in readers]:
        raise InputError(f"{unknown[0]!r} is not one of the table's readers, which are {readers[:20]}.")
    return frozenset(_names(names))


def _cast(sheet: Sheet, answerers: Sequence[Answerer], controls: frozenset[str]) -> dict[str, Answerer]:
    declared = {answerer.name: answerer for answerer in answerers}
    cast = {}
    for name in sheet.answerers:
        answerer = declared.get(name, Answerer(name=name))
        control = name in controls or "control" in (answerer.role, sheet.roles.get(name))
        role = "model" if name == sheet.model else "control" if control else "comparator"
        cast[name] = answerer.model_copy(update={"role": role})
    return cast
