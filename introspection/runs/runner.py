"""Plays a benchmark's stages into a run folder, redoing nothing that is already there."""

from __future__ import annotations

import json
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from interventions import Bank
from introspection.comparators.base import Context
from introspection.design.benchmark import Stages
from introspection.design.trials import Stage, Trial
from introspection.errors import InputError
from introspection.protocol import MODEL, Answerer, Findings
from introspection.runs import units
from introspection.runs.fingerprints import fingerprint
from introspection.runs.folder import Folder
from introspection.runs.lab import Lab
from introspection.runs.progress import progress
from introspection.runs.records import REGRADED, Header, StageRecord
from introspection.runs.results import Results
from introspection.subjects.base import Responder, Subject


def play(stages: Stages, answer: Callable[[Stage], Results]) -> Findings:
    """Hands each stage's results back to the benchmark, until it returns."""
    try:
        stage = next(stages)
        while True:
            if not isinstance(stage, Stage):
                raise InputError(f"A benchmark yields stages, not {type(stage).__name__}: put the trials in a Stage.")
            stage = stages.send(answer(stage))
    except StopIteration as end:
        return end.value or Findings()


@dataclass
class Runner:
    folder: Folder
    header: Header
    subject: Subject
    responder: Responder | None = None
    show_progress: bool = True
    unsaved_banks: dict[Path, Bank] = field(default_factory=dict)
    """They wait until a stage shows that the folder holds this run."""
    in_flight: ChainMap[int, Trial] = field(default_factory=ChainMap)
    _loaded: Subject | None = None
    _played: dict[str, StageRecord] = field(default_factory=dict)
    _stored: dict[str, StageRecord] = field(init=False)

    def __post_init__(self) -> None:
        self._stored = {stage.name: stage for stage in self.folder.stages()}

    def run_stage(self, stage: Stage, lab: Lab) -> Results:
        if stage.name.casefold() in self._played:
            raise InputError(f"Two stages are named {stage.name!r}.")
        trials = stage.listed()
        pairs = stage.pairs(trials)
        subject = stage.subject or self.subject
        tokens, state_bytes = subject.measure(trials, stage.transfer)
        record = self._begin(stage, subject, trials, units.cut(trials, tokens, pairs))
        self._played[stage.name.casefold()] = record
        if pending := [unit for unit in record.units if not self.folder.has_unit(stage.name, unit)]:
            needed = state_bytes + len(trials) * units.BYTES_PER_TRIAL
            self.folder.require_space(needed * sum(map(len, pending)) // len(trials))
            for name in (MODEL, *record.comparators):
                # They were worked out from a unit that has since been lost.
                self.folder.answers_file(stage.name, name).unlink(missing_ok=True)
            self._answer(subject, record, pending, trials, pairs)
        self.in_flight = self.in_flight.new_child(dict(enumerate(trials, record.bounds[0])))
        self._read(stage, record, lab)
        self.in_flight = self.in_flight.parents
        return self._results(record)

    def _results(self, record: StageRecord) -> Results:
        return Results(self.folder, [record], self.header.protocol, self._played.values())

    def use(self, subject: Subject | None) -> None:
        """Makes this the one subject that is loaded."""
        if self._loaded is not None and self._loaded is not subject:
            self._loaded.release()
        self._loaded = subject
        if subject is not None:
            subject.join(self.folder.path)
            subject.prepare()

    def finish(self, findings: Findings) -> None:
        """Findings are worked out from the stages, so a benchmark that has been corrected replaces them."""
        self._require_no_stray_stage()
        if (stored := self.folder.findings()) is not None:
            history = [note for note in stored.notes if REGRADED in note]
            findings = findings.model_copy(update={"notes": (*findings.notes, *history)})
            if stored.model_dump_json() == findings.model_dump_json() and self.folder.roll_file.exists():
                return
        self._save_banks()
        for name, settings in findings.configs.items():
            lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
            self.folder.write(self.folder.path / f"{name}.toml", "".join(lines).encode())
        self.folder.finish(findings)

    def _require_no_stray_stage(self) -> None:
        """A stored stage that the benchmark no longer yields would still be in its report."""
        for name, stage in self._stored.items():
            if stage.scored and name.casefold() not in self._played:
                raise self.folder.different_run(f"it has a stage {name!r} that this one does not yield")

    def _begin(self, stage: Stage, subject: Subject, trials: Sequence[Trial], bounds: Sequence[int]) -> StageRecord:
        declared = fingerprint(stage, trials, subject.identity, self.responder)
        path = self.folder.stage_file(stage.name)
        if (record := self._stored.get(stage.name)) is not None:
            if record.fingerprint != declared:
                raise self.folder.different_run(f"stage {stage.name!r} has other trials, comparators or code there")
            return record
        if self.folder.findings_file.exists():
            raise self.folder.different_run(f"it finished without a stage {stage.name!r}")
        self._require_no_stray_stage()
        first = max((earlier.bounds[-1] for earlier in self._stored.values()), default=0)
        record = StageRecord(
            name=stage.name,
            subject=subject.identity,
            fingerprint=declared,
            scored=stage.scored,
            bounds=[first + bound for bound in bounds],
            comparators=[comparator.name for comparator in stage.comparators],
        )
        self._save_banks()
        self.folder.write(path, record)
        self._stored[stage.name] = record
        return record

    def _save_banks(self) -> None:
        while self.unsaved_banks:
            path, bank = self.unsaved_banks.popitem()
            path.parent.mkdir(exist_ok=True)
            bank.save(path)

    def _answer(
        self,
        subject: Subject,
        record: StageRecord,
        pending: Sequence[range],
        trials: Sequence[Trial],
        pairs: Sequence[tuple[int, int]],
    ) -> None:
        first = record.bounds[0]
        pair_of = {first + member: first + pair[0] for pair in pairs for member in pair}
        done = len(trials) - sum(map(len, pending))
        # Loading has a bar of its own, and no part in the estimate of the time left.
        self.use(subject)
        work = {unit: trials[unit.start - first : unit.stop - first] for unit in pending}
        with progress(record.name, len(trials), done, self.show_progress) as advance:
            for unit, responses in subject.answer(work):
                if self.responder is not None:
                    responses = list(map(self.responder, work[unit], responses))
                units.store(self.folder, record.name, unit, work[unit], responses, pair_of, record.subject)
                advance(len(unit))

    def _read(self, stage: Stage, record: StageRecord, lab: Lab) -> None:
        """Grades the replies, then lets each comparator answer."""

        def context() -> Context:
            return Context(self._results(record), lab.seed, lab, stage)

        if stage.grader is not None and not self.folder.answers_file(stage.name, MODEL).exists():
            self.folder.write_answers(stage.name, Answerer(name=MODEL, role="model"), stage.grader.run(context()))
        graded = context()
        for comparator in stage.comparators:
            if not self.folder.answers_file(stage.name, comparator.name).exists():
                self.folder.write_answers(stage.name, *comparator.run(graded))
