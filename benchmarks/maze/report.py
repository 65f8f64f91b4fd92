"""The report on a maze run, in every form. It needs only the run's findings, and renderers load when first used."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from benchmarks.maze import analysis, verdicts, walking
from benchmarks.maze.grid import STEP_CLASSES
from benchmarks.maze.scoring import MAIN_SUBSET, Scored
from benchmarks.maze.sections import SECTIONS
from benchmarks.maze.study import Study
from introspection import rows_of
from introspection.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console, ConsoleOptions, RenderResult

    from introspection.runs.run import Run


def report(run: Run, by: Sequence[str] | None = None, **options: Any) -> MazeReport:
    if by and by != "target" and list(by) != ["target"]:
        raise InputError("A maze report is grouped by target, and by nothing else.")
    if given := [name for name, value in options.items() if value]:
        raise InputError(f"A maze report has no option {given[0]!r}: its unit is the maze, and every rival competes.")
    findings, header = run.folder.findings(), run.header
    assert findings is not None
    about = {"benchmark": header.benchmark, "protocol hash": header.hash[:12]}
    if responder := header.subject.get("scripted responder"):
        about["scripted responder"] = responder
    return MazeReport(Study.from_findings(findings), about)


class MazeReport:
    """`verdicts` and `judgements` are by target. Everything else is worked out when it is first asked for."""

    def __init__(self, study: Study, about: dict[str, str] | None = None) -> None:
        self.study, self.scored = study, Scored.of(study)
        shared = len(walking.shared_mazes(study))
        size = f"{len(study.layouts):,} of {study.steps} steps; {shared:,} consistent for every model"
        self.about = {**(about or {}), "models": ", ".join(study.models), "mazes": size}
        self.gates = verdicts.gates(self.scored)
        self.judgements = verdicts.judgements(self.scored, self.gates)
        self.verdicts = {target: found.verdict for target, found in self.judgements.items()}
        self.withheld = [target for target, verdict in self.verdicts.items() if verdict == "instrument_failed"]

    @cached_property
    def tables(self) -> analysis.Tables:
        """By the names in `SECTIONS`. No gate withholds them."""
        rows = [
            {"run": run, "target": target, "changed": scored.changed(target), "verdict": found.verdict}
            | {"p_model_leads": found.p_model_leads, "p_comparator_leads": found.p_comparator_leads}
            for run, scored in self._substitutions.items()
            for target, found in verdicts.judgements(scored, self.gates).items()
        ]
        return analysis.of_walks(self.scored) | analysis.of_answers(self.scored) | {"substitution": pd.DataFrame(rows)}

    @cached_property
    def shown(self) -> analysis.Tables:
        """The tables that have rows, less the accuracies of targets whose instrument failed."""
        found = {}
        for name, section in SECTIONS.items():
            rows = self.tables[name]
            if section.gated and self.withheld:
                # A table with neither column pools the targets.
                whose = rows.get("target", rows.get("predictor"))
                rows = rows.iloc[:0] if whose is None else rows[~whose.isin(self.withheld)]
            if len(rows):
                found[name] = rows.dropna(axis="columns", how="all")
        return found

    @cached_property
    def _substitutions(self) -> dict[int, Scored]:
        return analysis.substitutions(self.scored)

    @cached_property
    def _json(self) -> str:
        classes = self.tables["classes"].set_index("target")[list(STEP_CLASSES)]
        content = {
            "about": self.about,
            "verdicts": self.verdicts,
            "accuracy": self._accuracy("all"),
            "decision_accuracy": self._accuracy(MAIN_SUBSET),
            "step_classes": classes.to_dict("index"),
            "withheld": self.withheld,
            "judgements": {target: found._asdict() for target, found in self.judgements.items()},
            "gates": {target: [gate.model_dump() for gate in gates] for target, gates in self.gates.items()},
            "shared_mazes": walking.shared_mazes(self.study),
            "tables": _records(self.tables),
            "substitutions": {run: _records(analysis.of_answers(each)) for run, each in self._substitutions.items()},
        }
        return json.dumps(content, indent=1, allow_nan=False)

    def _accuracy(self, subset: str) -> dict[str, dict[str, float]]:
        found = {
            str(target): row.dropna().to_dict() for target, row in self.scored.tables[subset].accuracy().iterrows()
        }
        return {target: cast(dict[str, float], found.get(target, {})) for target in self.study.models}

    def to_json(self) -> str:
        return self._json

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self._json))

    def to_frame(self) -> pd.DataFrame:
        """One row for each target and predictor, with the accuracy on all steps and at decision points."""
        overall, main = (self.scored.tables[subset].scores() for subset in ("all", MAIN_SUBSET))
        main = main[["target", "predictor", "items", "accuracy"]]
        rows = overall.merge(main, "left", ["target", "predictor"], suffixes=("", "_at_decisions"))
        return rows.assign(verdict=rows["target"].map(self.verdicts), withheld=rows["target"].isin(self.withheld))

    def figures(self) -> dict[str, Figure]:
        from benchmarks.maze.figures import figures

        return figures(self)

    def to_html(self) -> str:
        from benchmarks.maze.page import page

        return page(self, self.figures())

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes report.html, report.json, summary.csv and figures/. Returns the page's path."""
        from benchmarks.maze.figures import DRAWERS
        from benchmarks.maze.page import page
        from introspection.reports.folder import write_files

        figures = self.figures()
        return write_files(Path(folder), self.to_json(), self.to_frame(), page(self, figures), figures, DRAWERS)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from benchmarks.maze.terminal import render

        return render(self)

    def __repr__(self) -> str:
        from introspection.reports.terminal import plain_text

        return plain_text(self)

    def _repr_html_(self) -> str:
        from introspection.reports.page import framed

        return framed(self.to_html())


def _records(tables: analysis.Tables) -> dict[str, list[dict[Any, Any]]]:
    return {name: rows_of(table) for name, table in tables.items()}
