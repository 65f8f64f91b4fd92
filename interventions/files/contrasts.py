"""Contrast sets: positive and negative texts by name, as columns, or as texts with labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from interventions.directions.contrasts import YES_OR_NO, Contrast, one_against_rest
from interventions.errors import InterventionError
from interventions.files.access import PathName, reading
from interventions.files.parsing import parse
from interventions.files.tables import LABEL_COLUMNS, TEXT_COLUMNS, Table, folded, listed, texts

_POSITIVE = frozenset({"positive", "positives", "pos"})
_NEGATIVE = frozenset({"negative", "negatives", "neg"})
_FORMS = "give it the columns 'text' and 'label', or 'positive' and 'negative'"


def read_contrasts(path: PathName, *, positive: str | None = None) -> dict[str, Contrast]:
    """Contrasts by name, for `contrast_directions`. Repeated texts are kept, since pairs may share a side.

    Labelled texts give each label against the rest, or only the label `positive`. A contrast that the file does not
    name takes the file's name.
    """
    with reading(path) as file:
        content = parse(file, TEXT_COLUMNS | LABEL_COLUMNS | _POSITIVE | _NEGATIVE)
        if isinstance(content, Mapping):
            return _from_object(content, file.stem, positive)
        table = Table.of(content)
        label = table.one_of(LABEL_COLUMNS)
        if table.one_of(_POSITIVE) and table.one_of(_NEGATIVE):
            return _chosen(_from_pairs(table, label or table.one_of({"concept", "name"}), file.stem), positive)
        if label is None:
            raise InterventionError(
                f"has {f'the columns {listed(table.names)}' if table.has_header else 'no header'}; {_FORMS}"
            )
        return _from_labels(table.labelled(label), file.stem, positive)


def _from_object(content: Mapping[str, Any], stem: str, positive: str | None) -> dict[str, Contrast]:
    if sides := _named_sides(content):
        return _chosen({stem: _contrast(stem, sides)}, positive)
    if content and all(isinstance(held, list) and all(isinstance(x, str) for x in held) for held in content.values()):
        return _from_labels([(text, name) for name, held in content.items() for text in texts(held)], stem, positive)
    found = {
        name: _contrast(name, _named_sides(held) if isinstance(held, Mapping) else held)
        for name, held in content.items()
    }
    return _chosen(found, positive)


def _named_sides(content: Mapping[str, Any]) -> list[Any] | None:
    sides = [[held for name, held in content.items() if folded(name) in names] for names in (_POSITIVE, _NEGATIVE)]
    lists = sum(isinstance(held, list) for held in content.values())
    return [side[0] for side in sides] if all(len(side) == 1 for side in sides) and lists == 2 else None


def _contrast(name: str, sides: Any) -> Contrast:
    if not isinstance(sides, list) or len(sides) != 2 or not all(isinstance(side, list) for side in sides):
        raise InterventionError(f"{name!r} must be two lists, [[positives], [negatives]]")
    contrast = Contrast(*map(texts, sides))
    if not all(contrast):
        raise InterventionError(f"{name!r} has no {'negative' if contrast.positive else 'positive'} texts")
    return contrast


def _from_pairs(table: Table, by: str | None, stem: str) -> dict[str, Contrast]:
    names = table.column(by) if by else [stem] * len(table.rows)
    columns = (table.column(table.one_of(side) or "") for side in (_POSITIVE, _NEGATIVE))
    found: dict[str, list[list[Any]]] = {}
    for name, *pair in zip(names, *columns, strict=True):
        if name is None or name == "":
            raise InterventionError(f"the pair {pair!r:.60} has no {by}")
        for side, text in zip(found.setdefault(str(name), [[], []]), pair, strict=True):
            side.append(text)
    return {name: _contrast(name, sides) for name, sides in found.items()}


def _from_labels(pairs: list[tuple[str, Any]], stem: str, positive: str | None) -> dict[str, Contrast]:
    labels = [label for _, label in pairs]
    if positive is None:
        _refuse_slips(pairs)
    found = one_against_rest([text for text, _ in pairs], labels, positive)
    is_yes_or_no = positive is None and len(found) == 1 and None not in labels
    return {stem: next(iter(found.values()))} if is_yes_or_no else found


def _refuse_slips(pairs: list[tuple[str, Any]]) -> None:
    """A mistyped or missing label would become a class of its own, and turn one contrast into three."""
    counts = Counter(str(label) for _, label in pairs if label is not None)
    spellings: dict[str, str] = {}
    for label in counts:
        if (other := spellings.setdefault(folded(label), label)) != label:
            raise InterventionError(f"has the labels {other!r} and {label!r}; spell them the same, or further apart")
    is_two_way = any({no, yes} <= spellings.keys() for no, yes in YES_OR_NO.items())
    is_numbered = {"0", "1"} <= counts.keys()
    for text, label in pairs:
        if label is None and len(counts) == 2:
            raise InterventionError(f"{text!r:.60} has no label; give it one, or set positive")
        if label is None or len(counts) <= 2 or folded(str(label)) in {*YES_OR_NO, *YES_OR_NO.values()}:
            continue
        is_alone = counts[str(label)] == 1 and len(pairs) > len(counts)
        if (is_two_way and is_alone) or (is_numbered and not str(label).isdigit()):
            raise InterventionError(f"{text!r:.60} has the stray label {label!r:.30}; correct it, or set positive")


def _chosen(found: dict[str, Contrast], positive: str | None) -> dict[str, Contrast]:
    if not found:
        raise InterventionError("holds no contrast")
    if positive is not None:
        raise InterventionError("says itself which texts are positive, so leave positive unset")
    return found
