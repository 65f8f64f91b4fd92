"""Any OpenAI-compatible chat endpoint as a subject, through the official client and its retries.

A key is read from the environment variable that was named for the endpoint, and from no other. It is sent in one
header, never follows a redirect, and is blanked in whatever the server sends back.
"""

from __future__ import annotations

import json
import os
import re
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator, model_validator

from interventions.extras import require
from introspection.design.trials import FreeText
from introspection.errors import InputError
from introspection.subjects.chat import ChatSubject, Messages
from introspection.subjects.journal import Reply

if TYPE_CHECKING:
    from openai import OpenAI

SERVICES = {"openrouter": "https://openrouter.ai/api/v1", "openai": "https://api.openai.com/v1"}
_ADDRESS = re.compile(rf"(?P<service>{'|'.join(SERVICES)}):(?P<hosted>.+)|(?P<model>.+?)@(?P<url>https?://.+)")
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")
_SHORTEST_SECRET = 8
"""Local servers take stand-in keys such as EMPTY, which a reply may hold by chance."""


class Endpoint(BaseModel):
    """Where a model is served, and how to ask it. The excluded fields may change when a run resumes."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    model: Annotated[str, Field(pattern=r"\S")]
    """Its name at `base_url`; or `openrouter:NAME`, `openai:NAME` or `NAME@URL`, which give both."""
    base_url: str
    reasoning: bool | None = None
    """None leaves it to the server."""
    switch: Literal["openrouter", "openai", "template", "none"] | None = None
    """The request field that turns reasoning on and off. By default the service's own, or else `template`."""
    effort: str = "medium"
    """How hard to reason, where the switch takes a level."""
    extra: dict[str, JsonValue] = {}
    """More fields for every request, such as a pinned provider. They win over the toolkit's own."""
    key_env: str | None = Field(None, exclude=True)
    """The environment variable that holds the key. By default the service's usual one, or else no key is sent."""
    concurrency: int = Field(8, ge=1, le=256, exclude=True)
    timeout: float = Field(600, gt=0, allow_inf_nan=False, exclude=True)
    retries: int = Field(7, ge=0, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _address(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "base_url" in given:
            return given
        if not (found := _ADDRESS.fullmatch(str(given.get("model")))):
            raise ValueError("give a base_url, or write the model as openrouter:NAME, openai:NAME or NAME@URL")
        return given | {
            "model": found["hosted"] or found["model"],
            "base_url": found["url"] or SERVICES[found["service"]],
        }

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https://, as in http://localhost:8000/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("is stored, so it may hold no password or query; name the key's variable in key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("key_env")
    @classmethod
    def _only_a_name(cls, name: str | None) -> str | None:
        if name is not None and not (re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) or name in os.environ):
            raise ValueError("takes the name of an environment variable, such as MY_KEY, and never the key itself")
        return name

    @field_validator("extra")
    @classmethod
    def _one_whole_reply(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted({"model", "messages", "stream", "n"} & set(extra)):
            raise ValueError(f"cannot set {taken[0]!r}")
        return extra

    @staticmethod
    def is_address(text: str) -> bool:
        return bool(_ADDRESS.fullmatch(text))

    @property
    def service(self) -> str | None:
        return next((name for name, url in SERVICES.items() if url == self.base_url), None)

    def fields(self, read: FreeText) -> dict[str, Any]:
        """All of a request but its model and messages. A field that `extra` sets to None is left out."""
        switches: dict[str, dict[str, Any]] = {
            "openrouter": {
                "reasoning": {"enabled": self.reasoning} | ({"effort": self.effort} if self.reasoning else {})
            },
            "openai": {"reasoning_effort": self.effort if self.reasoning else "none"},
            "template": {"chat_template_kwargs": {"enable_thinking": self.reasoning}},
            "none": {},
        }
        switch = "none" if self.reasoning is None else self.switch or self.service or "template"
        limit = "max_completion_tokens" if self.service == "openai" else "max_tokens"
        # OpenAI's models take no temperature while they reason.
        temperature = None if switch == "openai" and self.reasoning else read.temperature
        own: dict[str, Any] = {limit: read.max_new_tokens, "temperature": temperature} | switches[switch]
        for name, value in self.extra.items():
            merges = isinstance(own.get(name), dict) and isinstance(value, dict)
            own[name] = own[name] | value if merges else value
        return {name: value for name, value in own.items() if value is not None}


def explain(error: ValidationError) -> str:
    """The first fault, without the value, which could be a key."""
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return f"there is no option {name!r}" + "; name the key's variable in key_env" * ("key" in name)
    return f"{name} {first['msg'].removeprefix('Value error, ').removeprefix('Input ')}".strip()


class EndpointSubject(ChatSubject):
    def __init__(self, model: str | Endpoint, *, journal: str | os.PathLike[str] | None = None, **options: Any) -> None:
        """`options` are the fields of `Endpoint`. A run keeps its own journal; `journal` is a file for `ask`."""
        try:
            self.endpoint = Endpoint(**(vars(model) if isinstance(model, Endpoint) else {"model": model}) | options)
        except ValidationError as error:
            raise InputError(f"The endpoint cannot be used: {explain(error)}.") from None
        self._openai = require("openai", "api")
        self._client: OpenAI | None = None
        super().__init__(f"{self.endpoint.model} at {self.endpoint.base_url}", self.endpoint.concurrency, journal)

    @cached_property
    def identity(self) -> dict[str, str]:
        chosen = self.endpoint.model_dump(exclude_defaults=True)
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in chosen.items()}

    @property
    def key_env(self) -> str | None:
        service = self.endpoint.service
        return self.endpoint.key_env or (service and f"{service.upper()}_API_KEY")

    def prepare(self) -> None:
        if self._client is not None:
            return
        self._secret = os.environ.get(self.key_env or "", "").strip()
        if self.key_env and not re.fullmatch(r"[!-~]+", self._secret):
            raise InputError(f"{self.name} needs a key, and the environment variable {self.key_env} holds none.")
        # The client would add these from the environment, though they are meant for OpenAI alone.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        ambient = [] if self.endpoint.service == "openai" else ["OpenAI-Organization", "OpenAI-Project", *custom]
        self._headers = {name: self._openai.omit for name in ambient if name not in ("", "Authorization")}
        self._headers["Authorization"] = f"Bearer {self._secret}" if self._secret else self._openai.omit
        self._client = self._openai.OpenAI(
            api_key="unused",
            admin_api_key="",
            base_url=self.endpoint.base_url,
            timeout=self._openai.Timeout(self.endpoint.timeout, connect=min(self.endpoint.timeout, 10)),
            max_retries=self.endpoint.retries,
            http_client=self._openai.DefaultHttpxClient(follow_redirects=False),
        )

    def release(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None

    def call(self, messages: Messages, read: FreeText) -> Reply:
        assert self._client is not None, "prepare comes first"
        create: Any = self._client.chat.completions.with_raw_response.create
        fields = self.endpoint.fields(read)
        try:
            sent = create(model=self.endpoint.model, messages=messages, extra_body=fields, extra_headers=self._headers)
        except self._openai.APITimeoutError:
            return Reply(text=f"no reply within {self.endpoint.timeout:g} s", failure="failed")
        except self._openai.APIConnectionError as error:
            reason = self._blanked(f"the connection failed ({error.__cause__})")
            if type(error.__cause__).__name__ == "ConnectError":
                raise self.stopped(reason) from None
            return Reply(text=reason, failure="failed")
        except self._openai.APIStatusError as error:
            status, filtered, said = error.status_code, error.code in _FILTERED, error.response.text
        else:
            return _parsed(self._blanked(sent.http_response.text))
        # Out here, no error that is raised has the server's own words chained to it.
        reason = f"HTTP {status}, {' '.join(self._blanked(said).split()):.300}"
        if filtered or status >= 500 or status == 408:
            return Reply(text=reason, failure="refused" if filtered else "failed")
        if status in (401, 403):
            fault = (
                f"rejected the key in {self.key_env}" if self.key_env else "wants a key; name its variable in key_env"
            )
            raise InputError(f"{self.name} {fault} (HTTP {status}). Its replies so far are kept.")
        if status in (400, 422) and any(word in said for word in ("reasoning", "chat_template_kwargs")):
            reason += "; if the model has no such field, set switch to none"
        raise self.stopped(reason)

    def _blanked(self, text: str) -> str:
        return text.replace(self._secret, "[key]") if len(self._secret) >= _SHORTEST_SECRET else text


def _parsed(body: str) -> Reply:
    try:
        # Half of a surrogate pair, as a cut-off emoji leaves, could not be written to a file.
        raw = json.loads(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
        choice = raw["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        usage = raw.get("usage") or {}
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        refused = message.get("refusal") or reason == "content_filter"
        return Reply(
            # A server with no reasoning parser leaves the trace in the text.
            text=without_trace(text),
            finished=reason != "length",
            failure="refused" if refused else "failed" if reason == "error" else None,
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
            raw=raw,
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply(text=f"a malformed reply, {body!r:.200}", failure="failed", raw=body)


def without_trace(text: str) -> str:
    """What follows a `<think>` block. A block that never closes leaves nothing."""
    return text.rpartition("</think>")[2].partition("<think>")[0]
