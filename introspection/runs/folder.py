"""The run folder. Each file appears whole or not at all, so a run can be killed at any moment and resumed."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from introspection.errors import InputError
from introspection.protocol import Answerer, Findings
from introspection.runs.records import FORMAT_VERSION, Answers, Header, StageRecord
from introspection.writing import PARTIAL, replace_file

_R = TypeVar("_R", bound=BaseModel)
_LOCK = ".lock"
_RESTORE = "Restore it from a copy, or run again with another --out."


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.header_file = self.path / "run.json"
        self.findings_file = self.path / "findings.json"
        self.roll_file = self.path / "stages.json"

    def stage_file(self, stage: str) -> Path:
        return self.path / "stages" / stage / "stage.json"

    def unit_file(self, stage: str, unit: range, suffix: str = ".json") -> Path:
        return self.stage_file(stage).with_name(f"unit-{unit.start:07d}{suffix}")

    def answers_file(self, stage: str, answerer: str) -> Path:
        return self.stage_file(stage).parent / "answers" / f"{quote(answerer, safe='@')}.json"

    def header(self) -> Header:
        if not self.header_file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        version = self.read_json(self.header_file).get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{self.path} has format version {version}; upgrade the toolkit to open it.")
        return self.read(self.header_file, Header)

    def stages(self) -> list[StageRecord]:
        found = [self.read(path, StageRecord) for path in self.path.glob("stages/*/stage.json")]
        return sorted(found, key=lambda stage: stage.bounds[0])

    def require_every_stage(self) -> None:
        """A stage that was lost must not pass for one that never ran."""
        reached = 0
        for stage in self.stages():
            if stage.bounds[0] > reached:
                raise InputError(f"{self.path} has lost the stage before {stage.name!r}. {_RESTORE}")
            reached = stage.bounds[-1]
        for name in self.read_json(self.roll_file).get("stages", ()):
            if not self.stage_file(name).exists():
                raise _damaged(self.stage_file(name), "missing")

    def finish(self, findings: Findings) -> None:
        """The findings go last: with them, the run counts as finished."""
        self.write(self.roll_file, {"stages": [stage.name for stage in self.stages()]})
        self.write(self.findings_file, findings)

    def has_unit(self, stage: str, unit: range) -> bool:
        return all(self.unit_file(stage, unit, suffix).exists() for suffix in (".json", ".details.json"))

    def answers(self, stage: StageRecord) -> list[Answers]:
        """The stage's own, in their declared order, then any that were added."""
        declared = [self.answers_file(stage.name, name) for name in stage.comparators]
        present = sorted(self.answers_file(stage.name, "").parent.glob("*.json"))
        # Once the run is finished, a missing comparator must not pass for one that was never there.
        expected = declared if self.findings_file.exists() else [path for path in declared if path in present]
        return [self.read(path, Answers) for path in dict.fromkeys([*expected, *present])]

    def findings(self) -> Findings | None:
        """None until the run is finished."""
        return self.read(self.findings_file, Findings) if self.findings_file.exists() else None

    def read(self, path: Path, kind: type[_R]) -> _R:
        try:
            return kind.model_validate(self.read_json(path))
        except ValidationError as error:
            raise _damaged(path, error.errors()[0]["msg"]) from None

    def read_json(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise _damaged(path, "missing" if isinstance(error, FileNotFoundError) else "not a JSON object") from None

    def write(self, path: Path, content: BaseModel | dict[str, Any] | bytes) -> None:
        if isinstance(content, BaseModel):
            content = content.model_dump()
        data = content if isinstance(content, bytes) else json.dumps(content, separators=(",", ":")).encode()
        try:
            replace_file(path, data)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise InputError(
                f"The disk under {self.path} is full. Free some space and run the same command to resume."
            ) from None

    def write_answers(self, stage: str, answerer: Answerer, rows: pd.DataFrame) -> None:
        kept = (
            rows.filter(["answer", "status", "cost", "chance", "source"])
            .rename_axis("trial")
            .reset_index()
            .astype(object)
        )
        columns = {str(name): column.tolist() for name, column in kept.where(kept.notna(), None).items()}
        self.write(self.answers_file(stage, answerer.name), Answers(answerer=answerer, rows=columns))

    def require_space(self, needed: int) -> None:
        free = shutil.disk_usage(
            next(path for path in (self.path.absolute(), *self.path.absolute().parents) if path.exists())
        ).free
        if needed > free:
            raise InputError(
                f"This run needs {needed / 1e9:,.2f} GB under {self.path}, but {free / 1e9:,.2f} GB is free. "
                "Capture fewer layers, run fewer trials, or choose another --out."
            )

    def require_same_run(self, header: Header) -> None:
        if not self.header_file.exists():
            others = (
                path for path in self.path.glob("*") if path.name != _LOCK and not path.match(f"run.json*{PARTIAL}")
            )
            if self.path.is_file() or any(others):
                raise InputError(
                    f"{self.path} holds something that is not a run, and is left alone. Choose another --out."
                )
        elif (stored := self.header()).hash != header.hash:
            raise self.different_run(_difference(stored, header))

    def different_run(self, difference: str) -> InputError:
        return InputError(f"{self.path} holds a different run ({difference}), and is left alone. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system drops the lock if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another process is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        with held:
            if self.header_file.exists():
                for draft in self.path.glob(f"stages/**/*{PARTIAL}"):
                    draft.unlink()
            yield


def _damaged(path: Path, reason: str) -> InputError:
    can_be_redone = path.name not in ("run.json", "stage.json")
    remedy = "Restore it, or delete it and run the same command to redo it." if can_be_redone else _RESTORE
    return InputError(f"{path} cannot be read ({reason}). {remedy}")


def _difference(stored: Header, wanted: Header) -> str:
    def flat(header: Header) -> dict[str, Any]:
        return {"benchmark": header.benchmark, **header.settings, **header.subject}

    old, new = flat(stored), flat(wanted)
    name = next((name for name in new | old if old.get(name) != new.get(name)), None)
    return (
        "its protocol differs" if name is None else f"{name} is {old.get(name)!r:.70} there, not {new.get(name)!r:.70}"
    )
