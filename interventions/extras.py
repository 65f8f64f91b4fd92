"""Optional dependencies, imported where they are used."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from interventions.errors import InterventionError


def require(module: str, extra: str) -> ModuleType:
    """The module, or an error that gives the command which installs the extra that holds it."""
    if find_spec(module) is None:
        raise InterventionError(f'this needs {module}: in the toolkit\'s folder, run pip install ".[{extra}]"')
    return import_module(module)
