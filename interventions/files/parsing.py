"""Text files as people save them, parsed by their suffix into a JSON value or a table.

A delimited file may or may not have a header, and a one-column one often holds sentences whose commas nobody quoted.
A row near the top is the header when it holds the column that was asked for, or a usual name for one.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from interventions.errors import InterventionError
from interventions.files.tables import TEXT_COLUMNS, Table, clean, folded, from_json

_DELIMITERS = {".csv": ",;\t", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_TITLE_ROWS = 5
_CODE_FENCE = re.compile(r"\A\s*+```\w*\n(.*)\n```\s*\Z", re.DOTALL)
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_ONE_CELL = re.compile(r'^(?: *"(?P<quoted>(?:[^"]|"")*+)"[ ,;\t]*|(?P<line>.*))$', re.MULTILINE)
# Prose has a space after its punctuation, except inside a number.
_BARE = {",": re.compile(r"(?<!\d),(?! )|,(?! |\d{3}\b)"), ";": re.compile(";(?! )"), "\t": re.compile("\t")}
_STOPS = (".", "!", "?", '"')
_WORDS_IN_A_ROW = re.compile(r"[\w -]{1,24}(?:[,;][\w -]{1,24}){2,}[,;]?")
_LIKE_A_HEADER = re.compile(r"0|name|term|topic|value|\w+_\w+|.*\blist\b:?|[\w ]+:")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def parse(path: Path, headers: Collection[str], *, asked: bool = False) -> Any:
    """`headers` are the folded names that mark a row as the header, and `asked` says that the user gave them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InterventionError("is not UTF-8 text; save it as UTF-8")
    text = _CODE_FENCE.sub(r"\n\1", text)
    if not clean(text):
        raise InterventionError("is empty")
    suffix = path.suffix.lower()
    if suffix == ".json":
        return from_json(text)
    if suffix in _JSON_LINES:
        return [from_json(line, before) for before, line in enumerate(text.split("\n")) if line.strip()]
    if suffix in _DELIMITERS or re.search(r"\S\t+\S", text):
        content = _delimited(text, _DELIMITERS.get(suffix, "\t"), headers)
    else:
        content = _lines(text)
    if isinstance(content, Table):
        return content
    if content and folded(content[0]) in headers and (asked or suffix in _DELIMITERS):
        return Table(content[:1], [[cell] for cell in content[1:]])
    if not asked:
        _refuse_possible_header(content, path.stem if suffix in _DELIMITERS else None)
    return Table.numbered([[cell] for cell in content])


def _lines(text: str) -> list[str]:
    lines = [line for line in map(clean, text.split("\n")) if line]
    if len(lines) == 1 and _WORDS_IN_A_ROW.fullmatch(lines[0]):
        raise InterventionError(f"its only line, {lines[0]!r:.60}, may be a list; put one word on each line")
    if re.match(r'\{\s*"|\[\s*["{]', text.lstrip()):
        raise InterventionError("looks like JSON; end its name with .json or .jsonl")
    return lines


def _refuse_possible_header(cells: list[str], stem: str | None) -> None:
    """In one column, nothing but its wording tells a header from the first text."""
    first = folded(cells[0]) if cells else ""
    is_the_files_name = stem is not None and first.removesuffix("s") == folded(stem).removesuffix("s")
    if len(cells) > 1 and (first in TEXT_COLUMNS or is_the_files_name or _LIKE_A_HEADER.fullmatch(first)):
        raise InterventionError(
            f"its first line, {cells[0]!r:.60}, may be a header: delete it if so, and if not add #1 to the file's name"
        )
    for at, cell in enumerate(cells[:_TITLE_ROWS]):
        if cell.startswith("# ") or (stem and folded(cell) in TEXT_COLUMNS and at and " " in first):
            raise InterventionError(
                f"{cells[0 if folded(cell) in TEXT_COLUMNS else at]!r:.60} may be a title or a comment: delete it if "
                "so, and if not add #1 to the file's name"
            )


def _rows(text: str, delimiter: str, *, strict: bool = False) -> list[_Row]:
    """Each row that holds anything, without the empty cells at its end."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows = []
    try:
        for row in reader:
            cells = list(map(clean, row))
            while cells and not cells[-1]:
                cells.pop()
            rows += [_Row(reader.line_num, cells)] if cells else []
    except csv.Error as error:
        raise InterventionError(f"its quotes or cells are broken at line {reader.line_num}: {error}") from None
    return rows


def _delimited(text: str, delimiters: str, headers: Collection[str]) -> Table | list[str]:
    """A table, or the cells of a file that has one column."""
    # Excel's hint of the delimiter.
    text = re.sub(r"\Asep=.\n", "\n", text)
    splits = {delimiter: _rows(text, delimiter) for delimiter in delimiters}
    if not all(splits.values()):
        raise InterventionError("is empty")
    for delimiter, rows in splits.items():
        if (start := _header_row(rows, headers)) is not None:
            header, *body = _rows(text, delimiter, strict=True)[start:]
            return _under(header.cells, body)
    if not any(len(rows[0].cells) == 1 and folded(rows[0].cells[0]) in headers for rows in splits.values()):
        for delimiter, rows in splits.items():
            if _has_columns(text, delimiter, rows):
                return Table.numbered([row.cells for row in rows])
    return _one_column(text, delimiters)


def _has_columns(text: str, delimiter: str, rows: list[_Row]) -> bool:
    """Whether the delimiter parts cells, and is not the punctuation of sentences."""
    if all(len(row.cells) == 1 for row in rows):
        return False
    lines = _QUOTED.sub("x", text).split("\n")
    if any(_BARE[delimiter].search(line.rstrip(delimiter + " ")) for line in lines):
        return True
    return all(len(cells) > 1 for _, cells in rows) and not all(cells[-1].endswith(_STOPS) for _, cells in rows)


def _one_column(text: str, delimiters: str) -> list[str]:
    """A cell that is wholly in quotes loses them. Any other line is one text as typed."""
    # A spreadsheet ends every row alike; otherwise a semicolon belongs to its sentence.
    padding = delimiters if text.lstrip().partition("\n")[0].endswith(";") else delimiters.replace(";", "")
    cells = (
        match["line"].rstrip(padding + " ") if match["quoted"] is None else match["quoted"].replace('""', '"')
        for match in _ONE_CELL.finditer(text)
    )
    return [cell for cell in map(clean, cells) if cell]


def _header_row(rows: list[_Row], headers: Collection[str]) -> int | None:
    """The first row of several columns that names one of them. Any rows above it are narrower titles."""
    widest = 1
    for at, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        # Under a title, a sentence that starts "Words, ..." would pass too; its full stop or its length gives it away.
        is_plain = not at or all(len(cell.split()) <= 3 and not cell.endswith(_STOPS) for cell in cells)
        if len(cells) > widest and is_plain and any(folded(cell) in headers for cell in cells):
            return at
        widest = max(widest, len(cells))
    return None


def _under(header: list[str], body: list[_Row]) -> Table:
    for line, cells in body:
        if len(cells) > len(header):
            raise InterventionError(
                f"line {line} has {len(cells)} cells but the header has {len(header)}; put quotes around a text that "
                "holds the delimiter"
            )
    # Files that were joined repeat their header.
    return Table(header, [cells for _, cells in body if cells != header])
