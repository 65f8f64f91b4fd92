"""What some stages found, read back from the run folder with no model. Benchmarks and comparators work from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from introspection import stats
from introspection.errors import InputError
from introspection.protocol import MODEL, Answerer, Protocol, TrialDetail, Where
from introspection.runs.folder import Folder
from introspection.runs.records import RECORDED, Answers, StageRecord, UnitRecord

if TYPE_CHECKING:
    from probes import ActivationCache

_MODELS_OWN = (
    "answer", "status", "cost", "format_ok", "label_mass", "confidence", "truth_margin", "centred_answer",
    "within_noise", "tokens_touched", "edit_size", "damage",
)  # fmt: skip


def where(trials: pd.DataFrame, levels: Where) -> pd.DataFrame:
    """The trials whose columns equal these levels, or one of them."""
    for name, level in levels.items():
        if name not in trials:
            raise InputError(f"No trial has a factor {name!r}. They have {list(trials.columns)}.")
        trials = trials[trials[name].isin(level if isinstance(level, list | tuple) else [level])]
    return trials


class Results:
    def __init__(
        self,
        folder: Folder,
        stages: Sequence[StageRecord],
        protocol: Protocol,
        played: Collection[StageRecord] | None = None,
    ) -> None:
        """`played` holds the stages that a run in progress has come to."""
        self.folder, self.stages, self.protocol, self._played = folder, stages, protocol, played

    @property
    def whole_run(self) -> Results:
        """These results and those of every other finished stage. A resumed run sees only those that it has come to."""
        folder, stages = self.folder, self.folder.stages()
        if self._played is not None:
            names = {stage.name for stage in self._played}
            their_readers = tuple(f"{stage.name}.{name}." for stage in self._played for name in stage.comparators)
            stages = [each for each in stages if each.name in names or f"{each.name}.".startswith(their_readers)]
        done = [stage for stage in stages if all(folder.unit_file(stage.name, unit).exists() for unit in stage.units)]
        return Results(folder, done, self.protocol, self._played)

    @cached_property
    def _units(self) -> list[tuple[str, range, UnitRecord]]:
        places = [(stage.name, unit) for stage in self.stages for unit in stage.units]
        return [(*place, self.folder.read(self.folder.unit_file(*place), UnitRecord)) for place in places]

    @cached_property
    def _answers(self) -> list[Answers]:
        return [answers for stage in self.stages for answers in self.folder.answers(stage)]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row for each trial, by its number: its factors and truth, and all that the model gave."""
        columns: dict[str, list[Any]] = defaultdict(list)
        count = 0
        for stage, unit, record in self._units:
            for name, values in (record.trials | {"stage": [stage] * len(unit)}).items():
                columns[name] += [None] * (count - len(columns[name])) + values
            count += len(unit)
        names = dict.fromkeys([*columns, "trial", "truth", "answer"])
        filled = {name: columns[name] + [None] * (count - len(columns[name])) for name in names}
        trials = pd.DataFrame({name: _column(values) for name, values in filled.items()}).set_index("trial")
        paths = [self.folder.answers_file(stage.name, MODEL) for stage in self.stages]
        if grades := [_frame(self.folder.read(path, Answers)) for path in paths if path.exists()]:
            graded = pd.concat(grades).reindex(trials.index)
            answers = graded["answer"].astype(object).combine_first(trials["answer"].astype(object))
            chosen = trials["answer"].notna().map({True: "ok", False: None})
            trials = trials.assign(answer=answers, status=graded["status"].astype(object).fillna(chosen))
            if "chance" in graded:
                trials["chance"] = graded["chance"].astype(float).fillna(trials.get("chance", np.nan))
        if "failure" in trials:
            trials["status"] = trials["failure"].astype(object).combine_first(trials.get("status", trials["failure"]))
        return trials

    @property
    def noise_floor(self) -> float | None:
        """In low precision, the most that a logit gap moved between two ways of running the same trial."""
        return float(self.trials["noise"].max()) if "noise" in self.trials else None

    @cached_property
    def asked(self) -> pd.DataFrame:
        """The trials that asked something, and did not only capture states."""
        return self.trials[self.trials.filter(["options", "reply", "status"]).notna().any(axis=1)]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The long table: one row for each answerer on each trial that asked something."""
        asked = self.asked
        model = asked.drop(columns=[name for name in RECORDED if name != "stage"], errors="ignore")
        if "options" in asked:
            model["centred_answer"] = _centred_answers(asked[asked["options"].notna()], self.protocol.by)
        if self.noise_floor is not None:
            model["within_noise"] = (
                (asked["confidence"] <= self.noise_floor).astype(float).where(asked["confidence"].notna())
            )
        shared = model.drop(columns=list(_MODELS_OWN), errors="ignore")
        parts = [model.assign(answerer=MODEL, role="model")]
        for answers in self._answers:
            if (answerer := answers.answerer).name != MODEL:
                parts.append(
                    shared.join(_frame(answers).drop(columns="chance", errors="ignore"), how="inner").assign(
                        answerer=answerer.name, role=answerer.role
                    )
                )
        return pd.concat(parts).reset_index()

    @property
    def answerers(self) -> list[Answerer]:
        return list({answers.answerer.name: answers.answerer for answers in self._answers}.values())

    def where(self, **levels: Any) -> pd.DataFrame:
        return where(self.trials, levels)

    @cached_property
    def cache(self) -> ActivationCache:
        from probes import ActivationCache

        made = (
            (self.folder.unit_file(stage, unit, ".safetensors"), each.provenance) for stage, unit, each in self._units
        )
        return ActivationCache({path: provenance for path, provenance in made if provenance is not None})

    def states(self, trials: Iterable[int], layer: int | str | None = None) -> Float[np.ndarray, "trial position d"]:
        """At a captured layer, or a point such as "8.mlp". By default, at each trial's first captured one."""
        numbers = np.fromiter(trials, dtype=np.int64)
        if layer is not None:
            return self.cache.read(numbers, str(layer))
        points = np.array([self.cache.points(number)[0] for number in numbers.tolist()])
        parts = [self.cache.read(numbers[points == point], str(point)) for point in np.unique(points)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[points.argsort(kind="stable").argsort()]

    def details(self, trials: Sequence[int]) -> dict[int, TrialDetail]:
        """The tokens and edits of these trials."""
        found, numbers = {}, np.sort(np.asarray(trials, dtype=np.int64))
        for stage in self.stages:
            for unit in stage.units:
                if not (inside := numbers[slice(*numbers.searchsorted([unit.start, unit.stop]))].tolist()):
                    continue
                stored = self.folder.read_json(self.folder.unit_file(stage.name, unit, ".details.json"))
                for number in inside:
                    trial = stored["trials"][number - unit.start]
                    tokens, edits = (
                        stored["prompts"][trial["prompt"]]["tokens"],
                        [stored["edits"][at] for at in trial["edits"]],
                    )
                    found[number] = TrialDetail(
                        tokens=tokens, edited=trial["edited"], edits=edits, reply=trial["reply"]
                    )
        return found


def _column(values: list[Any]) -> pd.Series:
    column = pd.Series(values)
    # Gaps would turn whole numbers, such as layers and pairs, into floats.
    is_whole = column.dtype == float and all(type(value) is int or value is None for value in values)
    return column.astype("Int64") if is_whole else column


def _frame(answers: Answers) -> pd.DataFrame:
    return pd.DataFrame(answers.rows).set_index("trial").drop(columns="source", errors="ignore")


def _centred_answers(trials: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Each answer once every option's mean is removed, over the trials of the same group, carrier and options."""
    parts = [pd.Series(dtype=object)]
    for options, same in trials.groupby(trials["options"].map(tuple), sort=False):
        groups = same.groupby([name for name in ("stage", "carrier", *by) if name in same], dropna=False)
        varied = groups["truth"].transform("nunique") > 1
        if varied.any():
            chosen = stats.centred_choices(same["logprobs"][varied].tolist(), groups.ngroup()[varied])
            parts.append(pd.Series(np.array(options, dtype=object)[chosen], index=same.index[varied]))
    return pd.Series(pd.concat(parts))
