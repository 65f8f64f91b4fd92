"""What must be unchanged for a stored stage to be the one that a benchmark now yields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from interventions.digest import digest
from introspection.design.trials import Stage, Trial
from introspection.runs.users_code import users_code


def fingerprint(stage: Stage, trials: Sequence[Trial], subject: Mapping[str, str], responder: object = None) -> str:
    known: dict[int, str] = {}

    def once(value: object) -> str:
        # The trials outlive this call, so no id is reused.
        return known.get(id(value)) or known.setdefault(id(value), digest(value))

    def parts(trial: Trial) -> list[object]:
        shared = [once(part) for part in (trial.prompt, trial.read, trial.capture, trial.damage_at, *trial.edits)]
        return [shared, trial.truth, trial.demonstrations, sorted(trial.levels.items())]

    readers = [*stage.comparators, stage.grader]
    recipes = [{name: _shown(value) for name, value in getattr(each, "__dict__", {}).items()} for each in readers]
    edits = {id(edit): edit for trial in trials for edit in trial.edits}.values()
    own_edits = [edit for edit in edits if type(edit).__module__.partition(".")[0] != "interventions"]
    keeps = {getattr(trial.read, "keep", None) for trial in trials}
    code = users_code([*readers, *own_edits, *keeps, responder])
    return digest(([digest(repr(parts(trial))) for trial in trials], stage.twins, stage.scored, recipes, code, subject))


def _shown(value: object) -> object:
    return repr(value) if hasattr(value, "get_params") else value
