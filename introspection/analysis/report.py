"""The result of an analysis, and every form that it can take. Renderers are imported when they are first used."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic_core import to_json

from introspection.analysis.groups import Judge
from introspection.analysis.results import GateResult, Group
from introspection.analysis.sheet import Trials
from introspection.protocol import Findings, Protocol, TrialDetail

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console, ConsoleOptions, RenderResult

Details = Callable[[Sequence[Any]], Mapping[Any, TrialDetail]]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    groups: list[Group]
    about: dict[str, str]
    protocol: Protocol
    findings: Findings
    notes: list[str]
    gates: list[GateResult]
    """The gates that are measured once for the whole run. Each group lists all that guard it."""
    judge: Judge
    members: list[Trials]
    """Each group's trials, as the judge's sheet numbers them."""
    details: Details | None = field(default=None)

    @property
    def rows(self) -> pd.DataFrame:
        """The long table, which no gate withholds."""
        return self.judge.sheet.table.reset_index(drop=True)

    def to_json(self) -> str:
        parts = {name: getattr(self, name) for name in ("about", "groups", "gates", "notes", "findings", "protocol")}
        # A round trip turns infinities that a benchmark found into null, and escapes what a terminal would act on.
        return json.dumps(json.loads(to_json(parts), parse_constant=lambda _: None), indent=2)

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))

    def to_frame(self) -> pd.DataFrame:
        """One row per group and answerer."""
        from introspection.reports.frame import summary

        return summary(self)

    def to_html(self) -> str:
        """One self-contained page."""
        from introspection.reports.page import page

        return page(self, self.figures())

    def figures(self) -> dict[str, Figure]:
        from introspection.reports.figures import figures

        return figures(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write report.html, report.json, summary.csv and figures/. Returns the page's path."""
        from introspection.reports.folder import save

        return save(self, Path(folder))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from introspection.reports.terminal import render

        return render(self)

    def __repr__(self) -> str:
        from introspection.reports.terminal import plain_text

        return plain_text(self)

    def _repr_html_(self) -> str:
        from introspection.reports.page import framed

        return framed(self.to_html())
