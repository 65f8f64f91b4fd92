"""A study that was run elsewhere, stored as a finished run with no stages."""

from __future__ import annotations

import hashlib
import os
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from benchmarks.maze.files import read_study
from benchmarks.maze.study import PROTOCOL
from introspection.runs.folder import Folder
from introspection.runs.records import Header
from introspection.runs.run import Run


def import_study(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> Run:
    """Importing the same data again changes nothing. A folder that holds anything else is left alone."""
    findings, folder = read_study(Path(source).expanduser()).to_findings(), Folder(out)
    content = hashlib.blake2b(findings.model_dump_json().encode(), digest_size=16).hexdigest()
    header = Header(
        hash=content,
        benchmark="maze",
        settings={},
        subject={"imported data": content[:12]},
        protocol=PROTOCOL,
        versions={"introspection-toolkit": version("introspection-toolkit")},
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    folder.require_same_run(header)
    with folder.locked():
        folder.require_same_run(header)
        if not folder.header_file.exists():
            folder.write(folder.header_file, header)
        folder.finish(findings)
    return Run(folder.path)
