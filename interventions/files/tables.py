"""Tables of texts, whether they came from rows or from JSON records."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from interventions.errors import InterventionError

_TEXT_NAMES = "word concept noun text sentence phrase prompt instruction question statement template carrier filler"
TEXT_COLUMNS = frozenset(name + ending for name in _TEXT_NAMES.split() for ending in ("", "s"))
LABEL_COLUMNS = frozenset({"label", "category", "class", "group"})

_ABSENT = object()


@dataclass(frozen=True)
class Table:
    """Without a header, the columns are named by their number from 1."""

    names: list[str]
    rows: list[list[Any]]
    has_header: bool = True

    @classmethod
    def numbered(cls, rows: list[list[Any]]) -> Table:
        return cls([str(at + 1) for at in range(max(map(len, rows), default=1))], rows, has_header=False)

    @classmethod
    def of(cls, content: Any) -> Table:
        """From a table, a list of records, or a list of anything else."""
        if isinstance(content, Table):
            return content
        if not isinstance(content, list):
            raise InterventionError(f"holds {content!r:.60} where a list was expected")
        if not content or not all(isinstance(each, Mapping) for each in content):
            return cls.numbered([[each] for each in content])
        names = list(dict.fromkeys(name for record in content for name in record))
        return cls(names, [[record.get(name, _ABSENT) for name in names] for record in content])

    def column(self, name: str) -> list[Any]:
        at = find(name, self.names, "column")
        values = [row[at] if at < len(row) else None for row in self.rows]
        if _ABSENT in values:
            raise InterventionError(f"record {values.index(_ABSENT) + 1} has no {name!r}")
        return values

    def one_of(self, wanted: Collection[str]) -> str | None:
        """The column with one of these names, if there is one."""
        found = [name for name in self.names if folded(name) in wanted]
        if len(found) > 1:
            raise InterventionError(f"has the columns {listed(found)}, and it is unclear which is meant; keep one")
        return next(iter(found), None)

    def text_column(self, besides: str | None = None) -> str:
        others = [name for name in self.names if name != besides]
        candidates = [name for name in others if folded(name) in TEXT_COLUMNS] or others
        if len(candidates) == 1:
            return candidates[0]
        if self.has_header:
            raise InterventionError(
                f"has the columns {listed(self.names)}; call the one to read 'text', or name it as in FILE#column"
            )
        raise InterventionError(
            f"its first row, {listed(self.rows[0])}, has several columns and no usual header: name the column, as in "
            "FILE#column or FILE#1, or save it as .txt if each line is one text"
        )

    def labelled(self, label: str) -> list[tuple[str, Any]]:
        """Each text that is not blank, with its label or None."""
        pairs = zip(self.column(self.text_column(besides=label)), self.column(label), strict=True)
        named = ((text, _label(name) if isinstance(name, str) else name) for text, name in pairs)
        return [(each, name) for text, name in named for each in texts([text])]


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\u200b", "").replace("\xa0", " ")).strip()


def folded(name: str) -> str:
    return clean(name).casefold()


def _label(cell: str) -> str | None:
    # One gap in a column of whole numbers makes pandas write them all with a point.
    return re.sub(r"^(-?\d+)\.0+$", r"\1", clean(cell)) or None


def texts(values: Sequence[Any]) -> list[str]:
    """Trimmed, without the blank ones."""
    for value in values:
        if value is not None and not isinstance(value, str):
            raise InterventionError(f"holds {value!r:.60} where a text was expected")
    return [text for value in values if (text := clean(value or ""))]


def listed(names: Collection[str]) -> str:
    return f"{', '.join(map(repr, names)):.200}"


def find(name: str, names: Sequence[str], what: str) -> int:
    """The one that is spelled so, or else the one that differs only in case."""
    matches = [at for at, each in enumerate(names) if each == name]
    matches = matches or [at for at, each in enumerate(names) if folded(each) == folded(name)]
    if len(matches) != 1:
        raise InterventionError(f"has {'more than one' if matches else 'no'} {what} {name!r}; it has {listed(names)}")
    return matches[0]


def from_json(text: str, lines_before: int = 0) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InterventionError(f"is not valid JSON at line {lines_before + error.lineno}: {error.msg}") from None
    except RecursionError:
        raise InterventionError("is nested too deeply to be a list of texts") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(clean(key), value) is not value and found[clean(key)] != value:
            raise InterventionError(f"has the key {key!r} twice, with different values")
    return found
