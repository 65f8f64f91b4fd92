"""Each of nnsight's internals that the package rests on. If an upgrade moves one, it fails here by name."""

import pytest
import torch

from interventions.models import bridge
from interventions.points import Point
from tests.interventions.families import encode
from tests.interventions.oracle import close

IDS = torch.tensor([encode("abc")])


def test_the_inputs_and_rows_of_a_call_are_in_reach_after_a_block_has_run(llama):
    calls = []
    with llama.trace() as tracer:
        for prompts in (["abc"], ["d", "ef"]):
            with tracer.invoke(prompts):
                llama.model.layers[1].output.save()
                calls.extend([bridge.current_call(llama), bridge.current_call(llama)])
    first, again, second, _ = calls
    assert (first.rows, second.rows) == (range(1), range(1, 3))
    assert second.inputs["attention_mask"].tolist() == [[1, 1, 1], [0, 0, 1], [0, 1, 1]]
    assert first.memory is again.memory and first.memory is not second.memory
    assert first.kind != "generate"


def test_generation_is_told_apart_and_its_steps_are_counted(llama):
    seen = []
    with llama.generate("abc", max_new_tokens=3, min_new_tokens=3) as tracer:
        seen.append(bridge.current_call(llama).kind)
        bridge.when_call_ends(llama, seen.append)
        for _ in tracer.iter[:2]:
            tap = bridge.Tap(llama, Point(2))
            tap.read()
            seen.append((tap.step, bridge.passes_made(llama), bridge.Tap(llama, Point(1)).step))
    # From step 1 on, a layer that has been passed is next met one step later.
    assert seen == ["generate", (0, 1, 0), (1, 2, 2), 3]


def test_a_trace_hands_its_inputs_over_untouched(llama):
    inputs, seen = {"input_ids": IDS, "position_ids": torch.tensor([[0, 5, 9]])}, []
    with llama._module.register_forward_pre_hook(lambda _, __, kwargs: seen.append(kwargs), with_kwargs=True):
        bridge.trace(llama, inputs, lambda: None)
    assert seen[0].keys() == inputs.keys() and all(seen[0][name] is inputs[name] for name in inputs)


def test_a_skipped_block_and_those_after_a_stop_do_not_run(llama):
    ran, states, seen = [], torch.ones(1, 3, 32), []

    def body():
        bridge.Tap(llama, Point(1)).skip(states)
        seen.append(bridge.Tap(llama, Point(1)).read())
        bridge.Tap(llama, Point(2)).read()
        raise bridge.Stop

    layers = llama._module.model.layers
    hooks = [layers[at].mlp.register_forward_hook(lambda *_, at=at: ran.append(at)) for at in range(4)]
    output = bridge.trace(llama, {"input_ids": IDS}, body)
    for hook in hooks:
        hook.remove()
    assert output is None and ran == [1] and torch.equal(seen[0], states)


def test_an_unseen_call_uses_up_no_visit(llama):
    seen = []
    with llama.trace(IDS):
        seen.append(bridge.is_tracing(llama))
        bridge.call_unseen(llama, input_ids=IDS[:, :1])
        logits = llama.output.logits.save()
    close(logits, llama._module(IDS).logits)
    assert seen == [True] and not bridge.is_tracing(llama)


@pytest.mark.filterwarnings("error")
def test_an_attached_body_is_called_for_every_pass_of_the_copy_alone(llama):
    steps = []

    def body(model, step):
        bridge.Tap(model, Point(1)).read()
        steps.append(step)

    attached = bridge.on_every_pass(llama, body)
    attached.generate("abc", max_new_tokens=3, min_new_tokens=3)
    attached(IDS)
    llama(IDS)
    assert steps == [0, 1, 2, 0]
    assert bridge.has_attached_edits(attached) and not bridge.has_attached_edits(llama)
