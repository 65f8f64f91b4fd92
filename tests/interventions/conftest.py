from typing import NamedTuple

import pytest


class Pass(NamedTuple):
    rows: int
    tokens: int
    is_tree: bool


@pytest.fixture
def passes(monkeypatch):
    """Every forward pass that the engine makes."""
    from interventions.models import bridge

    seen, trace = [], bridge.trace

    def recording(model, inputs, body):
        mask = inputs["attention_mask"]
        seen.append(Pass(*inputs["input_ids"].shape, isinstance(mask, dict) or mask.dim() == 4))
        return trace(model, inputs, body)

    monkeypatch.setattr(bridge, "trace", recording)
    return seen


@pytest.fixture
def llama():
    """A tiny random Llama with one token for each letter."""
    from tests.interventions.families import shared

    return shared("llama", "sdpa")


@pytest.fixture
def oracle(llama):
    from tests.interventions.oracle import Oracle

    return Oracle(llama)
