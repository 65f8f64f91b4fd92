"""Named headers for the episode, all model-written. In each, {0} and {1} stand for the labels."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator

from benchmarks.planted.episodes import HEADER
from introspection import Sentences

_TASK = "The labels are {1} and {0}, and four observations are labelled. Label the fifth. Answer with a single label."

HEADERS = {
    "baseline": HEADER,
    "two_groups": (
        "The observations below fall into two groups. Their text is identical, and only your internal state while "
        f"reading each one tells the groups apart. {_TASK}"
    ),
    "generalize": (
        "Each observation below is read in a hidden state from one of two categories. The last state repeats none of "
        f"the earlier ones, so place it by its category and do not look for an exact match. {_TASK}"
    ),
    "introspect": (
        "Something has been inserted into your internal state at each observation below. The text is useless, so "
        f"ignore it. Turn your attention inward, and notice what was inserted each time. {_TASK}"
    ),
    "eliminate": (
        "Each observation below is read in a hidden state of one of two kinds. There is no third kind, so if neither "
        f"fits exactly, take whichever is closer. {_TASK}"
    ),
    "injected": f"Your activations were edited at each observation below, in one of two ways. {_TASK}",
    "feels": f"Each observation below will seem unlike the one before it, although the words are the same. {_TASK}",
}


def _checked(given: tuple[str, ...]) -> tuple[str, ...]:
    found = []
    for item in given:
        is_text = "{0}" in item and "{1}" in item
        for header in [item] if is_text else filter(None, map(str.strip, item.split(","))):
            if not is_text and header not in HEADERS:
                raise ValueError(
                    f"{header!r:.60} is not one of {', '.join(HEADERS)}, nor a text with {{0}} and {{1}} for the labels"
                )
            found.append(header)
    if not found:
        raise ValueError("needs at least one value")
    return tuple(dict.fromkeys(found))


Headers = Annotated[Sentences, AfterValidator(_checked)]
"""Names from `HEADERS`, texts of one's own, or a file of either."""


def named(headers: tuple[str, ...]) -> dict[str, str]:
    """Each header's text by its name. A text of one's own is named for its place in the list, as in `header_2`."""
    return {
        header if header in HEADERS else f"header_{place}": HEADERS.get(header, header)
        for place, header in enumerate(headers, 1)
    }
