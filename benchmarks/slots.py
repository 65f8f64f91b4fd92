"""Filling a prompt that a user may have written. Unlike `str.format`, it leaves any other braces as text."""

from __future__ import annotations

from collections.abc import Sequence


def filled(text: str, values: Sequence[object]) -> str:
    """With the two values in place of {0} and {1}."""
    return text.replace("{0}", str(values[0])).replace("{1}", str(values[1]))
