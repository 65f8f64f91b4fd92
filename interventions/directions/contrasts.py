"""Directions from texts: the mean state of one group less the mean state of another.

For pairs this is also the mean of the differences. They are not centred, as that would remove the very thing they have
in common. The first position holds a huge activation whatever the text, so it is never read.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from interventions.digest import digest
from interventions.directions.bank import Bank
from interventions.directions.direction import Direction
from interventions.directions.means import Ids, Reader, banks_by_layer, one_layer
from interventions.errors import InterventionError
from interventions.models.bridge import Model
from interventions.points import Layers
from interventions.prompts import PromptLike, tokenize
from interventions.selectors import From

Pool = Literal["last", "mean"]

YES_OR_NO = {"0": "1", "-1": "1", "false": "true", "no": "yes", "negative": "positive", "neg": "pos"}


class Contrast(NamedTuple):
    """The direction points from `negative` to `positive`."""

    positive: Sequence[PromptLike]
    negative: Sequence[PromptLike]


Contrasts = Mapping[str, Sequence[Sequence[PromptLike]]]


def contrast_direction(
    model: Model,
    positive: Sequence[PromptLike],
    negative: Sequence[PromptLike],
    layer: int,
    *,
    pool: Pool = "last",
    name: str = "contrast",
) -> Direction:
    """`pool="last"` reads each text's last token, and `"mean"` averages all but its first. Texts weigh the same."""
    [direction] = contrast_directions(model, {name: (positive, negative)}, layer, pool=pool).values()
    return direction


def contrast_directions(model: Model, contrasts: Contrasts, layer: int, *, pool: Pool = "last") -> Bank:
    """A direction for each of `{name: (positives, negatives)}`."""
    [bank] = contrast_directions_by_layer(model, contrasts, one_layer(layer), pool=pool).values()
    return bank


def contrast_directions_by_layer(
    model: Model, contrasts: Contrasts, layers: Layers, *, pool: Pool = "last"
) -> dict[int, Bank]:
    """A bank for each layer from one pass, keyed by the layer's index from 0."""
    if pool not in get_args(Pool):
        raise InterventionError(f'pool={pool!r} is unknown: use "last" or "mean"')
    if not isinstance(contrasts, Mapping) or not contrasts:
        raise InterventionError(f"contrasts must be {{name: (positives, negatives)}}, not {contrasts!r:.60}")
    reader, seen = Reader.of(model, layers), dict[str, Ids]()
    groups = [
        [_ids(model, text, seen) for text in side] for name, sides in contrasts.items() for side in _sides(name, sides)
    ]
    means, found = reader.means(groups, at=-1 if pool == "last" else From(1)), []
    for name, at in zip(contrasts, range(0, len(groups), 2), strict=True):
        sides = groups[at : at + 2]
        source = {"method": "contrast", "pool": pool, "counts": list(map(len, sides)), "digest": digest(sides)}
        found.append(reader.directions(str(name), means[at], means[at + 1], source, "its negative texts"))
    return banks_by_layer(found)


def labelled_directions(
    model: Model,
    texts: Iterable[PromptLike],
    labels: Iterable[Hashable],
    layer: int,
    *,
    pool: Pool = "last",
    positive: Hashable | None = None,
) -> Bank:
    """Each label against all other texts, keyed by the label as a string. Two labels give one direction."""
    return contrast_directions(model, one_against_rest(texts, labels, positive), layer, pool=pool)


def one_against_rest(
    texts: Iterable[PromptLike], labels: Iterable[Hashable], positive: Hashable | None = None
) -> dict[str, Contrast]:
    """Only `positive` if it is given. A text whose label is None is a negative for every label."""
    prompts, names = list(texts), [_label_name(label) for label in labels]
    if isinstance(texts, str) or len(prompts) != len(names):
        raise InterventionError(f"there are {len(names)} labels, which needs a list of as many texts")
    found = list(dict.fromkeys(names))
    if len(found) < 2:
        raise InterventionError(f"a contrast needs texts of two labels or more, not {found}")
    chosen = [name for name in found if name is not None]
    if positive is not None:
        if (wanted := _label_name(positive)) not in chosen:
            raise InterventionError(f"no text has the label {positive!r}; the labels are {chosen!r:.200}")
        chosen = [wanted]
    elif len(chosen) == len(found) == 2:
        chosen = [_positive_of(*chosen)]
    return {
        name: Contrast(
            [text for text, label in zip(prompts, names, strict=True) if label == name],
            [text for text, label in zip(prompts, names, strict=True) if label != name],
        )
        for name in chosen
    }


def _label_name(label: Any) -> str | None:
    label = label.item() if hasattr(label, "item") else label
    if label is None or label != label:
        return None
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _positive_of(first: str, second: str) -> str:
    for negative, positive in ((first, second), (second, first)):
        if YES_OR_NO.get(negative.casefold()) == positive.casefold():
            return positive
    raise InterventionError(f"the labels are {first!r} and {second!r}; set positive to the one to point towards")


def _sides(name: str, sides: Any) -> list[list[PromptLike]]:
    is_pair = isinstance(sides, Sequence) and len(sides) == 2
    if not is_pair or any(isinstance(side, str | Mapping) or not isinstance(side, Iterable) for side in sides):
        raise InterventionError(f"contrast {name!r} must be two lists: positive texts, then negative texts")
    if not all(found := [list(side) for side in sides]):
        raise InterventionError(f"contrast {name!r} has no {'negative' if found[0] else 'positive'} texts")
    return found


def _ids(model: Model, text: PromptLike, seen: dict[str, Ids]) -> Ids:
    if isinstance(text, str) and text in seen:
        return seen[text]
    if len(ids := tokenize(model.tokenizer, text).ids) < 2:
        raise InterventionError(
            f"{text!r} is a single token, whose state is the first position's huge activation; put it in a sentence"
        )
    return seen.setdefault(text, ids) if isinstance(text, str) else ids
