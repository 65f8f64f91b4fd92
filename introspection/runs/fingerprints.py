"""What must be unchanged for a stored stage to be the one that a benchmark now yields."""

from __future__ import annotations

import inspect
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from interventions.digest import digest
from introspection.design.trials import Stage, Trial

_TOOLKIT = ("interventions", "probes", "introspection", "benchmarks")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(stage: Stage, trials: Sequence[Trial], subject: Mapping[str, str]) -> str:
    known: dict[int, str] = {}

    def once(value: object) -> str:
        # The trials outlive this call, so no id is reused.
        return known.get(id(value)) or known.setdefault(id(value), digest(value))

    def parts(trial: Trial) -> list[object]:
        shared = [once(part) for part in (trial.prompt, trial.read, trial.capture, trial.damage_at, *trial.edits)]
        return [shared, trial.truth, trial.demonstrations, sorted(trial.levels.items())]

    readers = [*stage.comparators, stage.grader]
    recipes = [{name: _shown(value) for name, value in getattr(each, "__dict__", {}).items()} for each in readers]
    one_of_each_edit = {type(edit): edit for trial in trials for edit in trial.edits}.values()
    code = sorted(set(_users_code([*readers, *one_of_each_edit])))
    return digest(([digest(repr(parts(trial))) for trial in trials], stage.twins, stage.scored, recipes, code, subject))


def _shown(value: object) -> object:
    return repr(value) if hasattr(value, "get_params") else value


def is_users(code: object) -> bool:
    """Whether a class or function comes from the user's own files, and not from anything installed."""
    module = inspect.getmodule(code)
    if module is None or module.__name__.partition(".")[0] in _TOOLKIT:
        return False
    return module.__name__ == "__main__" or not (getattr(module, "__file__", None) or _INSTALLED[0]).startswith(
        _INSTALLED
    )


def _users_code(values: Iterable[object], depth: int = 2) -> Iterator[str]:
    """The source of the user's own classes and functions among these: editing one changes the answers."""
    for value in values:
        code = value if inspect.isroutine(value) else type(value)
        if is_users(code):
            with suppress(TypeError, OSError):
                yield inspect.getsource(code)
        if depth and not inspect.isroutine(value):
            held = [value.func] if isinstance(value, partial) else getattr(value, "__dict__", {}).values()
            yield from _users_code(held, depth - 1)
