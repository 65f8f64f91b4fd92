"""The user's own code behind some objects, with the values that it is set up with. Editing either changes answers.

A digest knows a function, or an object that is no dataclass, only by its name. So this follows them to their source,
their arguments, and the helpers and constants that they name.
"""

from __future__ import annotations

import dis
import inspect
import re
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

from interventions.digest import attributes, digest

_TOOLKIT = ("interventions", "probes", "introspection", "benchmarks")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CONTAINERS = (list, tuple, set, frozenset, dict)
_WRITES = {"append", "extend", "add", "update", "setdefault", "pop", "insert", "STORE_SUBSCR"}


def is_users(code: object) -> bool:
    """Whether a class or function comes from the user's own files, and not from anything installed."""
    module = inspect.getmodule(code)
    if module is None or module.__name__.partition(".")[0] in _TOOLKIT:
        return False
    file = getattr(module, "__file__", None) or _INSTALLED[0]
    return module.__name__ == "__main__" or not file.startswith(_INSTALLED)


def users_code(values: Iterable[object]) -> list[str]:
    """Texts that are the same in every process. With none of the user's code among the values, there are none."""
    found, waiting = set[str](), list(values)
    seen: dict[int, object] = {}
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        held = _held(value)
        waiting += held.values()
        code = value.func if isinstance(value, partial) else value
        kind: Any = code if inspect.isroutine(code) or inspect.isclass(code) else type(code)
        if is_users(kind):
            found.add(digest((_source(kind), {name: _plain(each) for name, each in held.items()})))
    return sorted(found)


def _held(value: object) -> Mapping[Any, object]:
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if inspect.ismethod(value):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, FunctionType):
        return dict(_named_by(value))
    if isinstance(value, _CONTAINERS):
        return value if isinstance(value, dict) else dict(enumerate(value))
    if inspect.isclass(value):
        methods = {name: each for name, each in vars(value).items() if isinstance(each, FunctionType)}
        return {"bases": value.__bases__, **methods} if is_users(value) else {}
    is_ours = type(value).__module__.partition(".")[0] in _TOOLKIT
    if hasattr(value, "__dict__") and (is_ours or is_users(type(value)) or hasattr(value, "get_params")):
        # Private attributes hold loaded models and caches, and those like `classes_` what a probe learned.
        public = {name: each for name, each in attributes(value).items() if name == name.strip("_")}
        incidental = getattr(type(value), "incidental", ())
        return {"class": type(value), **{name: each for name, each in public.items() if name not in incidental}}
    return {}


def _named_by(function: FunctionType) -> Iterator[tuple[object, object]]:
    """Its defaults and what it names outside itself, less what it may use as a log, a counter or a cache."""
    steps = list(_instructions(function.__code__))
    named = {}
    if is_users(function):
        loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        named = {name: function.__globals__[name] for name in loaded & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            named[name] = cell.cell_contents
    rebound = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    writes = any(step.opname in _WRITES or (step.opcode in dis.hasname and step.argval in _WRITES) for step in steps)
    for name, value in named.items():
        if name not in rebound and not (writes and isinstance(value, list | dict | set)):
            yield name, value
    yield from enumerate([function.__defaults__, function.__kwdefaults__, getattr(function, "__wrapped__", None)])


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _plain(value: object, depth: int = 4) -> object:
    """Data as a digest can tell it apart. Anything else counts by the name of its type."""
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, _CONTAINERS) and depth:
        parts = [digest(_plain(each, depth - 1)) for each in (value.items() if isinstance(value, dict) else value)]
        return sorted(parts) if isinstance(value, set | frozenset) else parts
    is_data = isinstance(value, str | bytes | int | float | np.generic | np.ndarray | torch.Tensor | None)
    return value if is_data else getattr(value, "__qualname__", type(value).__qualname__)


@cache
def _source(code: object) -> str:
    with suppress(TypeError, OSError):
        return inspect.getsource(code)  # type: ignore[arg-type]
    # Code typed at a prompt has no source.
    compiled = getattr(code, "__code__", None)
    steps = _instructions(compiled) if compiled else ()
    return digest([(step.opname, _plain(step.argval)) for step in steps])
