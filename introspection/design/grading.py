"""Turning stored replies into answers. A reply that could not be graded is never a wrong answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from introspection.comparators.base import Context


class Grader(ABC):
    def run(self, context: Context) -> pd.DataFrame:
        """The answer and status of every trial that is not a forced choice."""
        trials = context.results.trials.reindex(columns=context.results.trials.columns.union(["options", "failure"]))
        trials = trials[trials["options"].isna()]
        failed = pd.DataFrame({"answer": None, "status": trials["failure"].dropna()})
        answered = trials[trials["failure"].isna()]
        return pd.concat([self.grade(answered, context), failed]) if len(answered) else failed

    @abstractmethod
    def grade(self, trials: pd.DataFrame, context: Context) -> pd.DataFrame:
        """From rows of `context.results.trials`, to an `answer` and a `status` under the same index."""


@dataclass(frozen=True)
class Parse(Grader):
    """Grades with a function from a reply to its answer, or to None if it gives none."""

    parse: Callable[[str], str | None]

    def grade(self, trials: pd.DataFrame, context: Context) -> pd.DataFrame:
        rows = [self._grade(reply, finished) for reply, finished in zip(trials.reply, trials.finished, strict=True)]
        return pd.DataFrame(rows, columns=["answer", "status"], index=trials.index)

    def _grade(self, reply: str, finished: bool) -> tuple[str | None, str]:
        if not reply.strip():
            return None, "empty"
        answer = self.parse(reply)
        return (answer, "ok") if answer is not None else (None, "unparsed" if finished else "truncated")
