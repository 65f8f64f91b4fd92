"""Reading so that an error names the file, and writing so that a failure loses nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from interventions.errors import InterventionError

PathName: TypeAlias = str | PathLike[str]

_MAX_BYTES = 2**30


@contextmanager
def reading(name: PathName) -> Iterator[Path]:
    """The path of an existing file. Errors raised meanwhile start with its name."""
    path = Path(name).expanduser()
    try:
        if not path.exists() or path.is_dir():
            raise InterventionError("this is a folder, not a file" if path.is_dir() else "no such file")
        if path.stat().st_size > _MAX_BYTES:
            raise InterventionError("is over 1 GiB, which is too large for a file of directions or texts")
        yield path
    except InterventionError as error:
        raise InterventionError(f"{path}: {error}") from error.__cause__


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Around a library's parser. Each raises kinds of its own on a damaged file, down to IndexError."""
    try:
        yield
    except (InterventionError, PermissionError):
        raise
    except Exception as error:
        raise InterventionError(f"cannot be read as {kind}; it is truncated, damaged or of another format") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` only once it is whole."""
    if path.is_dir():
        raise InterventionError(f"{path} is a folder; name a file")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)
