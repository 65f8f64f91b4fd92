"""A Python function as a subject: a scripted stand-in, or the way to a service that has a client of its own."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from interventions.digest import digest
from introspection.design.trials import FreeText
from introspection.errors import InputError
from introspection.subjects.chat import ChatSubject, Messages
from introspection.subjects.journal import Reply


class CallableSubject(ChatSubject):
    def __init__(
        self,
        function: Callable[[Messages], str | Reply],
        name: str | None = None,
        *,
        concurrency: int = 1,
        journal: str | os.PathLike[str] | None = None,
    ) -> None:
        """`function` takes chat messages and returns its reply. An error in it stops the run, which can resume."""
        self.function = function
        super().__init__(name or str(getattr(function, "__name__", type(function).__name__)), concurrency, journal)

    @cached_property
    def identity(self) -> dict[str, str]:
        found = {"function": self.name}
        with suppress(TypeError, OSError):
            code = self.function if inspect.isroutine(self.function) else type(self.function)
            found["source"] = digest(inspect.getsource(code))
        return found

    def call(self, messages: Messages, read: FreeText) -> Reply:
        reply = self.function([dict(turn) for turn in messages])
        if not isinstance(reply, str | Reply):
            raise InputError(f"{self.name} must return its reply as a text, but returned {reply!r:.60}.")
        return Reply(text=reply) if isinstance(reply, str) else reply
