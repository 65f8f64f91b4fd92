"""A comparator whose answers the benchmark has already worked out, from earlier stages or from the input alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from introspection.comparators.base import Comparator, Context, Reading


@dataclass(frozen=True, kw_only=True)
class Given(Comparator):
    factor: str
    answers: Mapping[str, str]
    """For each level of that factor."""
    handed: str
    held_out: str = ""

    def read(self, trials: pd.DataFrame, context: Context) -> Reading:
        return Reading(trials[self.factor].map(self.answers).to_frame("answer"), self.handed, self.held_out)
