"""The models of a maze run: how each is named on the command line, in TOML or from Python, and who then answers."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchmarks.maze.prompts import SCHEMA
from interventions.models.loading import model_name
from introspection import Settings, Subject, Text
from introspection.subjects.callable import CallableSubject
from introspection.subjects.cluster import subject_for
from introspection.subjects.endpoint import Endpoint, EndpointSubject, explain
from probes.loading import import_object

_FUNCTION = "python:"
_LOCAL_OPTIONS = ("revision", "adapter", "dtype", "device")


class Player(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    model: Text
    name: Text
    """In tables."""
    product: Text
    """In other models' prompts."""
    reasoning: bool
    """Whether its main predictions are made with reasoning. Walks never are."""
    maze_first: bool
    """Whether the walker is described after the maze, so that all targets share it, and not in the system prompt."""
    endpoint: Endpoint | None = None
    local: dict[str, str] | None = None
    given: Any = Field(None, exclude=True)
    """A function, or a model that is already loaded."""
    spread: dict[str, Any] = Field({}, exclude=True)
    """The run's `workers` and `ray_address`."""

    @classmethod
    def of(cls, entry: Any, folder: Path) -> Player:
        """From `MODEL,option=value,...`, a table of options, a function or a loaded model."""
        if isinstance(entry, str):
            model, *options = re.split(r",\s*(?=[\w-]+=)", entry)
            entry = {"model": model.strip()} | dict(option.strip().split("=", 1) for option in options)
        entry = entry if isinstance(entry, Mapping) else {"model": entry}
        rest = {name.replace("-", "_"): value for name, value in entry.items()}
        own = {name: rest.pop(name) for name in ("name", "product", "reasoning", "maze_first") if name in rest}
        try:
            found = _kind(rest, folder)
            short = re.split(r"[/\\]", found["model"].rstrip("/\\"))[-1]
            product = own.get("name", short) if "given" in found else short
            defaults = {"name": short, "product": product}
            defaults |= {"reasoning": "endpoint" in found, "maze_first": "local" in found}
            return cls.model_validate(found | defaults | own)
        except ValidationError as error:
            raise ValueError(explain(error)) from None

    def chooses(self, reasoning: bool) -> bool:
        """Whether it answers by likelihood, and not in words."""
        return self.local is not None and not reasoning

    def subject(self, reasoning: bool = False, as_json: bool = False) -> Subject:
        if self.endpoint is None:
            return self._without_endpoint
        extra = {"response_format": SCHEMA} if as_json else {}
        return EndpointSubject(self.endpoint, reasoning=reasoning, extra=extra | self.endpoint.extra)

    @cached_property
    def _without_endpoint(self) -> Subject:
        if self.local is None:
            return CallableSubject(self.given, self.name)
        return subject_for(Settings.resolve(model=self.model, **self.local, **self.spread), self.given)


def _kind(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    model = options.get("model")
    if isinstance(model, str) and ("base_url" in options or Endpoint.is_address(model)):
        endpoint = Endpoint(**options)
        return {"model": endpoint.model, "endpoint": endpoint}
    if isinstance(model, str) and model.startswith(_FUNCTION):
        target = model.removeprefix(_FUNCTION)
        model = import_object(str(folder / target) if ".py:" in target else target)
    allowed = _LOCAL_OPTIONS if isinstance(model, str | os.PathLike) else ()
    if unknown := [name for name in options if name not in ("model", *allowed)]:
        raise ValueError(f"there is no option {unknown[0]!r} for a model that is not behind an endpoint")
    if isinstance(model, str | os.PathLike):
        if "://" in (name := os.fspath(model)):
            raise ValueError("an endpoint is written NAME@URL, with the model's name at that server")
        return {"model": name, "local": {name: options[name] for name in allowed if name in options}}
    if hasattr(model, "interleaver"):
        return {"model": model_name(model) or "unnamed", "local": {}, "given": model}
    if not callable(model):
        raise ValueError("each needs a model: a name, a folder, an endpoint's address or a function")
    return {"model": getattr(model, "__name__", type(model).__name__), "given": model}
