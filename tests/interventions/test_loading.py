"""Models as people load them: trained, adapted, in half precision, spread over devices, or laid out oddly."""

import peft
import pytest
import torch

from interventions import (
    AddDirection,
    Capture,
    From,
    InterventionError,
    Request,
    collect,
    estimate,
    generate,
    load_model,
    score,
)
from interventions.engine.selfcheck import abilities
from tests.interventions.families import WIDTH, encode, fresh, letter_tokenizer, random_module
from tests.interventions.oracle import Oracle, adding, close, differ

V = torch.randn(WIDTH, generator=torch.Generator().manual_seed(4))
PROMPTS = ["abcdefghij", "abcdefghxy", "abcdefg"]
EDIT = AddDirection(V, layer=1, at=From(5), site=["mlp", "residual"])
HOOKS = [adding(V, 1, lambda at: at >= 5, site) for site in ("mlp", "residual")]
REQUESTS = [Request(prompt, EDIT) for prompt in PROMPTS]


def check_every_path(model, oracle, tolerance=5e-4):
    expected = torch.stack([oracle.next_token(encode(prompt), HOOKS) for prompt in PROMPTS])
    scores = score(model, REQUESTS, [5, 6], capture=Capture(layer=2))
    close(scores.logprobs, expected[:, 5:7], tolerance)
    states = torch.stack([oracle.states(encode(prompt), HOOKS, [(2, "residual")], [-1]) for prompt in PROMPTS])
    assert scores.states.dtype == torch.float32
    assert ((scores.states - states).norm(dim=-1) < tolerance * states.norm(dim=-1)).all()
    for prompt, reply in zip(PROMPTS, generate(model, REQUESTS, max_new_tokens=3).tokens, strict=True):
        logprobs = oracle.run(encode(prompt) + reply, HOOKS)[0][len(prompt) - 1 : -1]
        close(logprobs[range(len(reply)), reply], logprobs.amax(-1), tolerance)
    close(EDIT.attach(model)(PROMPTS).logits[:, -1].float().log_softmax(-1).cpu(), expected, tolerance)
    found = abilities(model, decoding=True)
    assert found.trees and found.cached_decoding


def test_a_ragged_batch_on_trained_gpt2(gpt2):
    prompts, vector = ["The ocean is very deep and", "The ocean is very", "Hi"], 20 * torch.eye(768)[3]
    edit, oracle = AddDirection(vector, layer=4, at=-1), Oracle(gpt2, "gpt2")
    ids = gpt2.tokenizer(prompts)["input_ids"]
    expected = [oracle.generate(row, [adding(vector, 4, {len(row) - 1}.__contains__)], 2) for row in ids]
    first, requests = torch.stack([each[1][0] for each in expected]), [Request(prompt, edit) for prompt in prompts]
    close(score(gpt2, requests, [262]).logprobs[:, 0], first[:, 262], 1e-3)
    close(edit.attach(gpt2)(prompts).logits[:, -1].log_softmax(-1), first, 1e-3)
    assert generate(gpt2, requests, max_new_tokens=2).tokens == [each[0] for each in expected]


def test_the_last_layer_is_before_the_final_norm(llama):
    states = collect(llama, ["abc"], Capture(layer=-1))[0, 0, 0]
    normed = llama._module(torch.tensor([encode("abc")]), output_hidden_states=True).hidden_states[-1][0, -1]
    close(llama._module.model.norm(states), normed)
    differ(states, normed)


def with_lora():
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False, lora_dropout=0.5)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return peft.get_peft_model(random_module(), config)


@pytest.mark.parametrize("given", ["wrapped", "inner", "folder"])
def test_a_lora_adapter(tmp_path, given):
    adapted, tokenizer = with_lora(), letter_tokenizer()
    if given == "folder":
        adapted.save_pretrained(tmp_path)
        model = load_model(random_module(), tokenizer=tokenizer, adapter=tmp_path)
    else:
        model = load_model(adapted if given == "wrapped" else adapted.get_base_model(), tokenizer=tokenizer)
    merged = Oracle(with_lora().merge_and_unload().eval())
    differ(merged.next_token([5, 6]), Oracle(random_module()).next_token([5, 6]))
    check_every_path(model, merged)


def test_the_engine_turns_dropout_off_and_back_on():
    model = fresh("gpt2")
    expected = Oracle(model, "gpt2").score(encode("abc"), [], [[5]])
    model._module.train()
    close(score(model, ["abc"], [5]).logprobs[0], expected)
    assert all(module.training for module in model._module.modules())


def test_prompt_tuning_is_refused():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(InterventionError, match="plain LoRA"):
        load_model(peft.get_peft_model(random_module(), config), tokenizer=letter_tokenizer())


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.08), ("float16", 0.01)])
def test_other_precisions(attention, dtype, tolerance):
    model = fresh("llama", attention, dtype=dtype)
    assert model._module.dtype == getattr(torch, dtype)
    assert model._module.model.rotary_emb.inv_freq.dtype == torch.float32
    check_every_path(model, Oracle(model), tolerance)


def test_float16_overflow_is_an_error():
    with pytest.raises(InterventionError, match="float16 overflowed"):
        collect(fresh(dtype="float16"), [Request("abc", AddDirection(1e5 * V, layer=1))], Capture(layer=1))


@pytest.mark.parametrize("on_disk", [None, ["model.layers.1", "model.layers.3"], ["model.norm", "lm_head"]])
def test_a_device_map(tmp_path, on_disk):
    random_module().save_pretrained(tmp_path)
    parts = ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"]
    parts += [f"model.layers.{block}" for block in range(4)]
    device_map = "auto" if on_disk is None else {part: "disk" if part in on_disk else "cpu" for part in parts}
    options = {"device_map": device_map, "offload_folder": tmp_path / "offload", "dtype": "float32"}
    model = load_model(tmp_path, tokenizer=letter_tokenizer(), **options)
    assert any(weight.is_meta for weight in model._module.parameters()) == bool(on_disk)
    check_every_path(model, Oracle(random_module()))


def test_an_offloaded_embedding_is_refused(tiny_folder, tmp_path):
    with pytest.raises(InterventionError, match="embedding is offloaded"):
        load_model(tiny_folder, device_map={"model": "disk", "lm_head": "cpu"}, offload_folder=tmp_path)


def test_blocks_can_be_named_where_they_cannot_be_told_apart():
    module = random_module()
    module.model.spare = torch.nn.ModuleList(torch.nn.Identity() for _ in module.model.layers)
    with pytest.raises(InterventionError, match="blocks="):
        load_model(module, tokenizer=letter_tokenizer())
    with pytest.raises(InterventionError, match="not a list of modules"):
        load_model(module, tokenizer=letter_tokenizer(), blocks="model.blocks")
    check_every_path(load_model(module, tokenizer=letter_tokenizer(), blocks="model.layers"), Oracle(module))


def test_planning_needs_no_weights(tiny_folder, tiny):
    requests = [Request(encode(prompt), EDIT) for prompt in PROMPTS]
    assert estimate(load_model(tiny_folder, weights=False), requests) == estimate(tiny, requests)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.15), ("float16", 0.02)])
def test_on_a_gpu_with_a_cpu_direction(dtype, tolerance):
    model = fresh("llama", "sdpa", device="cuda", dtype=dtype)
    check_every_path(model, Oracle(model), tolerance)


@pytest.mark.gpu
def test_a_name_loads_on_the_gpu_and_a_cpu_model_stays_put(tiny_folder):
    assert load_model(tiny_folder).device.type == "cuda"
    assert fresh().device.type == "cpu"


@pytest.mark.gpu
def test_sampling_and_effects_on_a_gpu_match_the_cpu():
    options = {"max_new_tokens": 4, "temperature": 1.0, "effects": True}
    found, expected = (generate(fresh(device=device), REQUESTS, **options) for device in ("cuda", "cpu"))
    assert found.tokens == expected.tokens
    close(found.effects.damage, expected.effects.damage, 1e-3)
