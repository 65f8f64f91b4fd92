"""Text files as people save them, parsed into lines, JSON values or a table of named columns.

A delimited file may or may not have a header, and a one-column one often holds sentences whose commas nobody quoted.
The first row is a header when it holds the column that was asked for or a usual name for one.
"""

from __future__ import annotations

import csv
import io
import json
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from interventions.errors import InterventionError

_TEXT_NAMES = ("word", "concept", "text", "sentence", "prompt", "instruction", "template", "phrase", "carrier")
TEXT_COLUMNS = frozenset(name + ending for name in _TEXT_NAMES for ending in ("", "s"))

_DELIMITERS = {".csv": ",;\t", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_TITLE_ROWS = 5


@dataclass(frozen=True)
class Table:
    """Without a header, the columns are named by their number from 1."""

    names: list[str]
    rows: list[list[Any]]

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]]) -> Table:
        names = list(dict.fromkeys(name for record in records for name in record))
        return cls(names, [[record.get(name) for name in names] for record in records])

    def among(self, wanted: Collection[str]) -> list[str]:
        return [name for name in self.names if folded(name) in wanted]

    def column(self, name: str) -> list[Any]:
        at = find(name, self.names, "column")
        return [row[at] if at < len(row) else None for row in self.rows]


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\u200b", "").replace("\xa0", " ")).strip()


def folded(name: str) -> str:
    return clean(name).casefold()


def listed(names: Collection[str]) -> str:
    return f"{', '.join(map(repr, names)):.200}"


def find(name: str, names: Sequence[str], what: str) -> int:
    """The one that is spelled so, or else the one that differs only in case."""
    matches = [at for at, each in enumerate(names) if each == name]
    matches = matches or [at for at, each in enumerate(names) if folded(each) == folded(name)]
    if len(matches) != 1:
        raise InterventionError(f"has {'more than one' if matches else 'no'} {what} {name!r}; it has {listed(names)}")
    return matches[0]


def parse(path: Path, headers: Collection[str], *, has_header: bool = False) -> Any:
    """A `Table`, or a JSON value. `headers` are the folded names that mark a row as the header."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InterventionError("is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise InterventionError("is not UTF-8 text; save it as UTF-8")
    if not text.strip():
        raise InterventionError("is empty")
    suffix = path.suffix.lower()
    if suffix in _DELIMITERS:
        return _delimited(text, _DELIMITERS[suffix], headers)
    if suffix == ".json":
        return _json(text, 0)
    if suffix in _JSON_LINES:
        return [_json(line, before) for before, line in enumerate(text.split("\n")) if line.strip()]
    lines = [line for line in map(clean, text.split("\n")) if line]
    if lines and folded(lines[0]) in headers and not has_header:
        raise InterventionError(
            f"its first line, {lines[0]!r}, may be a header: if so add #{lines[0]} to the file's name, and if not "
            "move it down the list"
        )
    return _one_column(lines, headers)


def _json(text: str, lines_before: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InterventionError(f"is not valid JSON at line {lines_before + error.lineno}: {error.msg}") from None
    except RecursionError:
        raise InterventionError("is nested too deeply to be a list of texts") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(clean(key), value) != value:
            raise InterventionError(f"has the key {key!r} twice, with different values")
    return found


def _one_column(cells: list[str], headers: Collection[str]) -> Table:
    if cells and folded(cells[0]) in headers:
        return Table(cells[:1], [[cell] for cell in cells[1:]])
    return Table(["1"], [[cell] for cell in cells])


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that holds anything, with its line number, and without empty cells at its end."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            cells = list(map(clean, row))
            while cells and not cells[-1]:
                cells.pop()
            rows += [(reader.line_num, cells)] if cells else []
    except csv.Error as error:
        raise InterventionError(f"line {reader.line_num} is not valid CSV: {error}") from None
    return rows


def _delimited(text: str, delimiters: str, headers: Collection[str]) -> Table:
    for delimiter in delimiters:
        rows = _rows(text, delimiter)
        start = next((at for at, (_, cells) in enumerate(rows[:_TITLE_ROWS]) if len(cells) > 1), None)
        if start is not None and any(folded(cell) in headers for cell in rows[start][1]):
            return Table(rows[start][1], [cells for _, cells in rows[start + 1 :]])
    rows = _rows(text, delimiters[0])
    if all(len(cells) == 1 for _, cells in rows):
        return _one_column([cells[0] for _, cells in rows], headers)
    return Table([str(at + 1) for at in range(max(len(cells) for _, cells in rows))], [cells for _, cells in rows])
