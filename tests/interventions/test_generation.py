"""Sampling, stopping, and the measured effects of edits."""

from collections import Counter

import pytest
import torch
from scipy.stats import chisquare, entropy
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from interventions import AddDirection, Capture, From, Generated, Prompt, Request, generate, score
from tests.interventions.families import VOCABULARY, WIDTH, encode, fresh
from tests.interventions.oracle import Oracle, adding, close

V = torch.randn(WIDTH, generator=torch.Generator().manual_seed(5))
TEXT, IDS = "abcde", encode("abcde")

pytestmark = pytest.mark.filterwarnings("error")


def test_greedy_ignores_the_checkpoints_settings():
    model = fresh()
    model._module.generation_config.update(do_sample=True, repetition_penalty=9.0, top_k=2, no_repeat_ngram_size=1)
    expected, _ = Oracle(model).generate(IDS, [], 20)
    assert len(set(expected)) < len(expected)
    assert generate(model, [TEXT], max_new_tokens=20, stop_tokens=[]).tokens == [expected]


def test_an_early_stop_returns_text_and_states_and_drops_the_row(passes):
    model = fresh()
    oracle = Oracle(model)
    reply, other = (oracle.generate(ids, [], 6)[0] for ids in (IDS, IDS[:2]))
    end = next(at for at in range(1, 5) if reply[at] not in reply[:at] + other)
    model._module.generation_config.eos_token_id = [reply[end]]
    generate(model, [TEXT], max_new_tokens=1)
    passes.clear()
    assert generate(model, [TEXT, TEXT[:2]], max_new_tokens=6).tokens == [reply[: end + 1], other]
    assert [each.rows for each in passes[-5:]] == [2] * end + [1] * (5 - end)
    found = generate(model, [TEXT, TEXT[:2]], max_new_tokens=6, capture=Capture(layer=2, at=Generated(), pool="mean"))
    assert found.finished == [True, False]
    assert found.texts[0] == "".join(VOCABULARY[token] for token in reply[:end])
    close(found.states[0, :, 0], oracle.states(IDS + reply, [], [(2, "residual")], range(5, 5 + end)).mean(1))


@pytest.mark.parametrize(("top_k", "top_p"), [(None, 1.0), (4, 1.0), (None, 0.6), (8, 0.8)])
def test_samples_follow_the_warped_distribution(llama, oracle, top_k, top_p):
    logits = oracle.next_token(IDS)[None]
    for warper in (TemperatureLogitsWarper(1.5), TopKLogitsWarper(top_k or 99), TopPLogitsWarper(top_p)):
        logits = warper(None, logits)
    expected = logits[0].double().softmax(-1)
    replies = generate(llama, [TEXT] * 2000, max_new_tokens=1, temperature=1.5, top_k=top_k, top_p=top_p)
    counts, possible = Counter(tokens[0] for tokens in replies.tokens), expected.nonzero()[:, 0].tolist()
    assert set(counts) <= set(possible)
    assert chisquare([counts[token] for token in possible], 2000 * expected[possible].numpy()).pvalue > 1e-3


def test_a_sample_depends_on_its_seed_and_not_on_the_batch(llama):
    requests = [Request(TEXT, AddDirection(V, layer=1)), Request("xy"), Request(TEXT, seed=3), Request(TEXT, seed=4)]

    def sample(requests, **options):
        return generate(llama, requests, max_new_tokens=8, temperature=2.0, **options).tokens

    together = sample(requests)
    assert together == [sample([request])[0] for request in requests] == sample(requests[::-1], token_budget=1)[::-1]
    assert together[2] != together[3]
    assert all(one != other for one, other in zip(together, sample(requests, seed=1), strict=True))
    assert len(set(map(tuple, sample([TEXT] * 5)))) == 5


def divergence(oracle, ids, hooks, positions):
    with torch.no_grad():
        clean, edited = (oracle.run(ids, each)[0][positions].double().exp() for each in ([], hooks))
    return entropy(clean.numpy(), edited.numpy(), axis=-1).mean()


@pytest.mark.parametrize("budget", [None, 3])
def test_effects_of_scoring(llama, oracle, budget):
    requests = [
        Request(TEXT, AddDirection(V, layer=1, at=[1, 3])),
        Request(TEXT, AddDirection(V, layer=[1, 2], at=From(2), strength=4, scale="residual")),
        Request(TEXT),
        Request(TEXT, AddDirection(V, layer=1, at=Generated())),
    ]
    effects = score(llama, requests, [5, [6, 7]], effects=True, damage_at=Prompt(), token_budget=budget).effects
    norms = oracle.states(IDS, [], [(1, "residual")], [1, 3]).norm(dim=-1)
    assert effects.tokens.tolist() == [2, 3, 0, 0]
    close(effects.size[0], V.norm())
    close(effects.relative_size, torch.tensor([(V.norm() / norms).mean(), 4, 0, 0]))
    damage = divergence(oracle, IDS, [adding(V, 1, lambda at: at in (1, 3))], slice(None))
    assert damage > 0.001 and effects.damage[[0, 2, 3]].tolist() == pytest.approx([damage, 0, 0], abs=1e-5)


def test_effects_of_generating(llama, oracle):
    request, hooks = Request(TEXT, AddDirection(V, layer=1, at=From(-1))), [adding(V, 1, lambda at: at >= 4)]
    replies = generate(llama, [request], max_new_tokens=4, stop_tokens=[], effects=True)
    assert replies.effects.tokens.tolist() == [4]
    close(replies.effects.size[0], V.norm())
    damage = divergence(oracle, IDS + replies.tokens[0][:-1], hooks, slice(4, None))
    assert replies.effects.damage.item() == pytest.approx(damage, abs=1e-5)


def test_a_dose_that_rounding_swallows_shows_as_zero():
    request = Request(TEXT, AddDirection(V, layer=1, strength=1e-9))
    assert score(fresh(dtype="bfloat16"), [request], [5], effects=True).effects.size.item() == 0
