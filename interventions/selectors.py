"""Which tokens: selectors name positions in the unpadded prompt, and how far into the reply they reach."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, TypeAlias

from interventions.errors import InterventionError
from interventions.prompts import Tokens

WHOLE_REPLY = sys.maxsize


class Selector(ABC):
    """Join selectors with `|`. A token that several of them name is still edited once."""

    @abstractmethod
    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        """The chosen positions, without repeats. Matching nothing is an error."""

    @property
    def reply_tokens(self) -> int:
        """How many of the reply's tokens are chosen, from its first."""
        return 0

    def __or__(self, other: At) -> Selector:
        return Union((self, as_selector(other)))

    def __ror__(self, other: At) -> Selector:
        return Union((as_selector(other), self))


At: TypeAlias = Selector | int | Iterable[Selector | int] | None


def as_selector(at: At) -> Selector:
    if at is None:
        return Everywhere()
    if isinstance(at, Selector):
        return at
    if isinstance(at, str | bytes):
        raise InterventionError(f"at={at!r} is ambiguous: use Marker({at!r}), Span({at!r}) or From({at!r})")
    values = at.tolist() if hasattr(at, "tolist") else at
    parts: tuple[Any, ...] = tuple(values) if isinstance(values, Iterable) else (values,)
    if not parts or not all(isinstance(part, Selector | Integral) and not isinstance(part, bool) for part in parts):
        raise InterventionError(f"at={at!r} names no token: give an index, a selector, or a list of them")
    if any(isinstance(part, Selector) for part in parts):
        return Union(tuple(map(as_selector, parts)))
    return Indices(tuple(map(int, parts)))


@dataclass(frozen=True)
class Everywhere(Selector):
    """Every real token, generated ones included."""

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        return range(len(tokens))

    @property
    def reply_tokens(self) -> int:
        return WHOLE_REPLY


@dataclass(frozen=True)
class Prompt(Selector):
    """Every token of the prompt, a prefilled reply included."""

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        return range(len(tokens))


@dataclass(frozen=True)
class Generated(Selector):
    """The reply's own tokens, or the `first` few. It cannot move the reply's first token; `From(-1)` does."""

    first: int | None = None

    def __post_init__(self) -> None:
        if self.first is not None and not (isinstance(self.first, Integral) and self.first > 0):
            raise InterventionError(f"{self!r} names no token")

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        return ()

    @property
    def reply_tokens(self) -> int:
        return self.first or WHOLE_REPLY


@dataclass(frozen=True, repr=False)
class Indices(Selector):
    """Positions in the order given, negative from the prompt's end."""

    indices: tuple[int, ...]

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        for index in self.indices:
            if not -len(tokens) <= index < len(tokens):
                raise InterventionError(f"position {index} is outside the prompt, which has {len(tokens)} tokens")
        return list(dict.fromkeys(index % len(tokens) for index in self.indices))

    def __repr__(self) -> str:
        return repr(self.indices[0] if len(self.indices) == 1 else list(self.indices))


@dataclass(frozen=True, repr=False)
class _Text(Selector):
    text: str
    _: KW_ONLY
    occurrence: int | None = None
    """Only this occurrence, counted from 0 or negative from the last."""
    count: int | None = None
    """The number of occurrences that the prompt must have."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text:
            raise InterventionError(f"{type(self).__name__} needs some text to look for, not {self.text!r}")

    def occurrences(self, tokens: Tokens) -> list[range]:
        """The tokens that overlap each occurrence."""
        starts, ends = zip(*tokens.spans, strict=True)
        matches = re.finditer(re.escape(self.text), tokens.text)
        found = [range(bisect_right(ends, match.start()), bisect_left(starts, match.end())) for match in matches]
        if not found or not all(found):
            raise InterventionError(f"{self!r} matches nothing in the prompt that ends {tokens.text[-60:]!r}")
        if self.count is not None and not self.count == len(found) == len({match[-1] for match in found}):
            raise InterventionError(f"{self!r} needs {self.count} separate occurrences; the prompt has {len(found)}")
        if self.occurrence is None:
            return found
        if not -len(found) <= self.occurrence < len(found):
            raise InterventionError(f"{self!r} matches nothing: the prompt has {len(found)} occurrences")
        return [found[self.occurrence]]

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in list(vars(self).items())[1:] if value is not None)
        return f"{type(self).__name__}({self.text!r}{options})"


class Marker(_Text):
    """The last token of each occurrence of a text."""

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        return sorted({match[-1] for match in self.occurrences(tokens)})


class Span(_Text):
    """Every token of each occurrence of a text."""

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        return sorted({position for match in self.occurrences(tokens) for position in match})


@dataclass(frozen=True)
class From(Selector):
    """From the start of a text's first occurrence, an index or a selector's first token, to the end of the reply."""

    start: str | int | Selector

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        start = Span(self.start) if isinstance(self.start, str) else as_selector(self.start)
        return range(min(start.in_prompt(tokens), default=len(tokens)), len(tokens))

    @property
    def reply_tokens(self) -> int:
        return WHOLE_REPLY


@dataclass(frozen=True, repr=False)
class Union(Selector):
    """The tokens that any part names, in the prompt's order."""

    parts: tuple[Selector, ...]

    def in_prompt(self, tokens: Tokens) -> Sequence[int]:
        return sorted({position for part in self.parts for position in part.in_prompt(tokens)})

    @property
    def reply_tokens(self) -> int:
        return max(part.reply_tokens for part in self.parts)

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.parts))
