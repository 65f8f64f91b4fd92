"""Word and sentence lists: one to a line, a CSV column, a JSON list, a JSON object of lists, or JSON Lines."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from os import fspath
from pathlib import Path
from typing import Any

from interventions.errors import InterventionError
from interventions.files.access import PathName, reading
from interventions.files.tables import TEXT_COLUMNS, Table, clean, find, folded, listed, parse

LABEL_COLUMNS = frozenset({"label", "category", "class", "group"})


def read_texts(path: PathName, *, column: str | None = None, key: str | None = None) -> list[str]:
    """The distinct texts of a file, trimmed and in order.

    `column` names a column of a table or a field of records, and `key` a list in a JSON object. Either can follow the
    file's name instead, as in `"words.csv#noun"`.
    """
    path, part = split_part(path)
    with reading(path) as file:
        wanted = [name for name in (part, key, column) if name is not None]
        content = parse(file, set(map(folded, wanted[:1])) or TEXT_COLUMNS, has_header=bool(wanted))
        if isinstance(content, Mapping):
            content = _member(content, wanted.pop(0) if wanted else None)
        table = as_table(content)
        if wanted[1:]:
            raise InterventionError(f"has nothing for {wanted[-1]!r} to choose once {wanted[0]!r} is chosen")
        return _distinct(table.column(wanted[0] if wanted else text_column(table)))


def read_named_texts(path: PathName) -> dict[str, list[str]]:
    """Lists by name: a JSON object of lists, a table of texts and their labels, or a table with a list to a column."""
    with reading(path) as file:
        content = parse(file, TEXT_COLUMNS | LABEL_COLUMNS)
        if isinstance(content, Mapping):
            lists = {name: as_table(held) for name, held in _lists(content).items()}
            return {name: _distinct(table.column(text_column(table)), name) for name, table in lists.items()}
        table = as_table(content)
        if table.among(LABEL_COLUMNS):
            return {label: _distinct(texts) for label, texts in by_label(table).items()}
        return {name: _distinct(table.column(name), name) for name in table.names}


def split_part(path: PathName) -> tuple[PathName, str | None]:
    """A file whose own name holds `#` wins."""
    file, mark, part = fspath(path).rpartition("#")
    return (file, part) if mark and file and part and not Path(path).expanduser().exists() else (path, None)


def as_table(content: Any) -> Table:
    if isinstance(content, Table):
        return content
    if not isinstance(content, list):
        raise InterventionError(f"holds {content!r:.60} where a list was expected")
    if content and all(isinstance(each, Mapping) for each in content):
        return Table.of(content)
    return Table(["1"], [[each] for each in content])


def text_column(table: Table, besides: Collection[str] = ()) -> str:
    others = [name for name in table.names if name not in besides]
    candidates = [name for name in table.among(TEXT_COLUMNS) if name in others] or others
    if len(candidates) != 1:
        raise InterventionError(
            f"has the columns {listed(table.names)}; name the one with the texts, as in FILE#column"
        )
    return candidates[0]


def by_label(table: Table) -> dict[str, list[str]]:
    [label, *_] = table.among(LABEL_COLUMNS)
    found: dict[str, list[str]] = {}
    for text, name in zip(table.column(text_column(table, [label])), table.column(label), strict=True):
        found.setdefault(str(name), []).extend(texts([text]))
    return found


def texts(values: list[Any]) -> list[str]:
    """Trimmed, without the blank ones."""
    for value in values:
        if value is not None and not isinstance(value, str):
            raise InterventionError(f"holds {value!r:.60} where a text was expected")
    return [text for value in values if (text := clean(value or ""))]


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
        raise InterventionError(f"holds the lists {listed(names)}; name one, as in FILE#{names[0]}")
    return lists[names[0 if key is None else find(key, names, "list")]]
