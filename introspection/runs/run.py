"""A stored run, and the report on a run or on anyone's table."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, cast

import pandas as pd

from introspection.analysis import Report, analyse
from introspection.errors import InputError
from introspection.protocol import MODEL, Answerer
from introspection.runs.folder import Folder
from introspection.runs.results import Results


class Run:
    """A run folder, opened. It loads no model and runs none of the benchmark's code."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Folder(path)
        self.header = self.folder.header()

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def results(self) -> Results:
        """Every finished stage: its trials, raw rows and cached states. No gate withholds them."""
        return Results(self.folder, [], self.header.protocol).whole_run

    def report(self, by: Sequence[str] | None = None, **options: Any) -> Report:
        """`options` are those of `analyse`."""
        header, findings = self.header, self.folder.findings()
        if findings is None:
            raise InputError(
                f"The run in {self.path} is not finished, so it has no verdict. Run the same command to resume."
            )
        self.folder.require_every_stage()
        if header.protocol.report is not None:
            installed = entry_points(group="introspection.reports")
            if header.protocol.report not in installed.names:
                raise InputError(f"The report {header.protocol.report!r} that {self.path} needs is not installed.")
            return cast(Report, installed[header.protocol.report].load()(self, by, **options))
        scored = Results(self.folder, [stage for stage in self.folder.stages() if stage.scored], header.protocol)
        if not scored.stages:
            raise InputError(f"The run in {self.path} has no scored stage to report on.")
        about = header.about
        if scored.noise_floor is not None:
            about["noise floor"] = f"{scored.noise_floor:.3f} logits"
        # A factor that no trial has a level of is not stored.
        factors = [*header.protocol.by, *(name for gate in header.protocol.gates for name in gate.within)]
        return analyse(
            scored.table.assign(**{name: None for name in factors if name not in scored.table}),
            protocol=header.protocol,
            by=by,
            answerers=[*scored.answerers, Answerer(name=MODEL, role="model", handed="the prompt, under its edits")],
            findings=findings,
            about=about,
            details=scored.details,
            **options,
        )

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def report(
    source: Run | str | os.PathLike[str] | pd.DataFrame, by: Sequence[str] | None = None, **options: Any
) -> Report:
    """The verdicts on a run, a run folder, or a long table as a file or a frame. `options` are those of `analyse`."""
    if not isinstance(source, Run | pd.DataFrame) and Path(source).expanduser().is_dir():
        source = Run(source)
    return source.report(by, **options) if isinstance(source, Run) else analyse(source, by=by, **options)
