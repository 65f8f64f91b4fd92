"""Word and sentence lists: one to a line, a CSV column, a JSON list, a JSON object of lists, or JSON Lines."""

from __future__ import annotations

from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import Any

from interventions.errors import InterventionError
from interventions.files.access import PathName, reading
from interventions.files.parsing import parse
from interventions.files.tables import LABEL_COLUMNS, TEXT_COLUMNS, Table, find, folded, listed, texts


def read_texts(path: PathName, *, column: str | None = None, key: str | None = None) -> list[str]:
    """The distinct texts of a file, trimmed and in order.

    `column` names a column of a table or a field of records, and `key` a list in a JSON object. Either can follow the
    file's name instead, as in `"words.csv#noun"`. Columns without a header are named `"1"`, `"2"` and so on.
    """
    path, part = split_part(path)
    with reading(path) as file:
        wanted = [str(name) for name in (key, part, column) if name is not None]
        content = parse(file, _headers(wanted[0]) if wanted else TEXT_COLUMNS, asked=bool(wanted))
        if isinstance(content, Mapping):
            content = _member(content, wanted.pop(0) if wanted else None)
        table = Table.of(content)
        if len(set(wanted)) > 1:
            raise InterventionError(f"was asked for the columns {listed(wanted)} at once; name one")
        if wanted and not table.has_header and wanted[0] not in table.names:
            first = "".join(f"; its first row is {listed(row)}" for row in table.rows[:1])
            raise InterventionError(f"has no column {wanted[0]!r}{first}")
        return _distinct(table.column(wanted[0] if wanted else table.text_column()))


def read_named_texts(path: PathName) -> dict[str, list[str]]:
    """Lists by name: a JSON object of lists, a table of texts and their labels, or a table with a list to a column."""
    with reading(path) as file:
        content = parse(file, TEXT_COLUMNS | LABEL_COLUMNS)
        if isinstance(content, Mapping):
            tables = {name: Table.of(held) for name, held in _lists(content).items()}
            return {name: _distinct(table.column(table.text_column()), name) for name, table in tables.items()}
        table = Table.of(content)
        found = _by_label(table, label) if (label := table.one_of(LABEL_COLUMNS)) else _by_column(table)
        if not found:
            raise InterventionError("holds no texts")
        return {name: _distinct(held, name) for name, held in found.items()}


def split_part(path: PathName) -> tuple[PathName, str | None]:
    """The file, and what follows `#`. A file whose own name holds `#` wins."""
    file, mark, part = fspath(path).rpartition("#")
    is_part = mark and part and not Path(path).expanduser().exists() and Path(file).name
    return (file, part) if is_part else (path, None)


def _headers(wanted: str) -> set[str]:
    # A number asks for a column of a file without a header, whose cells may well be numbers too.
    return set() if wanted.isdigit() and wanted != "0" else {folded(wanted)}


def _by_label(table: Table, label: str) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for text, name in table.labelled(label):
        if name is None:
            raise InterventionError(f"{text!r:.60} has no {label}")
        found.setdefault(str(name), []).append(text)
    return found


def _by_column(table: Table) -> dict[str, list[Any]]:
    if not table.has_header and len(table.names) > 1:
        table = Table(table.rows[0], table.rows[1:]) if len(table.rows[0]) == len(table.names) else table
    if not table.has_header:
        raise InterventionError("does not name its lists: give it a header, or the columns 'text' and 'label'")
    found = {name: texts(table.column(name)) for name in table.names if name}
    for name, held in found.items():
        if name in held or 0 < 2 * len(set(held)) <= len(held):
            raise InterventionError(f"column {name!r} repeats like labels; head the columns 'text' and 'label'")
    return found


def _distinct(values: list[Any], name: str | None = None) -> list[str]:
    if not (found := list(dict.fromkeys(texts(values)))):
        raise InterventionError("holds no texts" + (f" under {name!r}" if name else ""))
    return found


def _lists(content: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not (lists := {name: held for name, held in content.items() if isinstance(held, list)}):
        raise InterventionError(f"holds no list; its keys are {listed(content)}")
    return lists


def _member(content: Mapping[str, Any], key: str | None) -> list[Any]:
    names = list(lists := _lists(content))
    if key is None and len(names) > 1:
        raise InterventionError(f"holds the lists {listed(names)}; name one, as in FILE#key")
    return lists[names[0 if key is None else find(key, names, "list")]]
