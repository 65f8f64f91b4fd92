"""Every path on every architecture, against plain hooks, with prompts on both sides of the sliding window."""

import pytest
import torch

from interventions import AddDirection, Capture, From, InterventionError, Request, collect, generate, lens, score
from interventions.engine.passes import WINDOW_IN_EVERY_BLOCK
from interventions.engine.selfcheck import TREE_FAMILIES, abilities
from tests.interventions.families import DEPTH, FAMILIES, WIDTH, WINDOW, encode, fresh, shared
from tests.interventions.oracle import Oracle, adding, close, differ

VECTORS = torch.randn(6, WIDTH, generator=torch.Generator().manual_seed(0))
TEXT = "abcdefghijklmnop"
PROMPTS = [TEXT[: WINDOW - 1], TEXT[:WINDOW], TEXT[: WINDOW + 1], TEXT, TEXT[:12] + "xyz"]
STEPS = 4
CASES = [(name, kind) for name, family in FAMILIES.items() for kind in ("eager", "sdpa")[: 1 + family.sdpa]]


class Case:
    def __init__(self, name, attention):
        self.name, self.family, self.model = name, FAMILIES[name], shared(name, attention)
        self.oracle = Oracle(self.model, name)
        self.sites = ["residual", "attention", "mlp"] if self.family.mlp else ["residual"]
        self.capture = Capture(layer=[0, 2, -1], site=["embedding", *self.sites], at=[1, -1])
        self.places = [(None, "embedding"), *((layer, site) for layer in (0, 2, DEPTH - 1) for site in self.sites)]
        # An edit at every site, some of which run on into the reply.
        self.chain = AddDirection(VECTORS[0], site="embedding", at=-2) >> AddDirection(VECTORS[1], layer=1, at=From(-1))
        if self.family.mlp:
            self.chain >>= AddDirection(VECTORS[2], layer=2, site="attention", at=From(-3))
            self.chain >>= AddDirection(VECTORS[3], layer=1, site="mlp", at=[-1, -3])

    def hooks(self, length):
        return [
            adding(VECTORS[0], None, lambda at: at == length - 2, "embedding"),
            adding(VECTORS[1], 1, lambda at: at >= length - 1),
            adding(VECTORS[2], 2, lambda at: at >= length - 3, "attention"),
            adding(VECTORS[3], 1, lambda at: at in (length - 1, length - 3), "mlp"),
        ]

    def trials(self, prompts=PROMPTS):
        """Near-copies, which the engine shares across tokens and across layers."""
        for prompt in prompts:
            yield Request(prompt, self.chain), encode(prompt), self.hooks(len(prompt))
            edit = AddDirection(VECTORS[4], layer=2, at=From(2))
            yield Request(prompt, edit), encode(prompt), [adding(VECTORS[4], 2, lambda at: at >= 2)]

    def batch(self):
        # The model itself gives a whole LongRoPE batch the frequencies of its longest row.
        return PROMPTS[3:] if self.name == "phi3_longrope" else [PROMPTS[0], PROMPTS[1], PROMPTS[3]]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    return Case(*request.param)


def test_every_listed_family_is_tested():
    with_trees = [family for family in FAMILIES.values() if family.trees]
    assert {family.model_type for family in with_trees} - {"gemma3"} == TREE_FAMILIES
    assert {family.model_type for family in with_trees if "sliding_window" in family.options} >= WINDOW_IN_EVERY_BLOCK


def test_shortcuts_pass_their_self_check(case):
    found = abilities(case.model, decoding=True)
    assert (found.trees, found.cached_decoding) == (case.family.trees, case.family.cached)
    assert abilities(case.model, decoding=False).trees == case.family.trees


def test_score_and_collect(case, passes):
    requests, ids, hooks = zip(*case.trials(), strict=True)
    expected = torch.stack([case.oracle.score(*each, [[5], [9, 4]]) for each in zip(ids, hooks, strict=True)])
    states = torch.stack([case.oracle.states(*each, case.places, [1, -1]) for each in zip(ids, hooks, strict=True)])
    for budget in (None, 9):
        scores = score(case.model, requests, [5, [9, 4]], capture=case.capture, token_budget=budget)
        close(scores.logprobs, expected)
        close(scores.states, states)
    passes.clear()
    close(collect(case.model, requests, case.capture), states)
    assert any(each.is_tree for each in passes) == case.family.trees
    close(lens(case.model, states[:, -len(case.sites), -1], [5])[:, 0], expected[:, 0])
    differ(score(case.model, PROMPTS, [5]).logprobs[:, 0], expected[::2, 0])


def test_generate(case, monkeypatch):
    from interventions.engine.sampling import Sampler

    requests, ids, hooks = zip(*case.trials([PROMPTS[0][:4], PROMPTS[2], PROMPTS[3]]), strict=True)
    # Some row stops early, and is dropped from the cache.
    stops = case.oracle.generate(ids[2], hooks[2], 2)[0][1:]
    expected = [case.oracle.generate(*each, STEPS, stops) for each in zip(ids, hooks, strict=True)]
    pick = Sampler.__call__

    def checked(self, logits, rows, step):
        close(logits.log_softmax(-1), torch.stack([expected[row][1][step] for row in rows]))
        return pick(self, logits, rows, step)

    monkeypatch.setattr(Sampler, "__call__", checked)
    replies = generate(case.model, requests, max_new_tokens=STEPS, stop_tokens=stops)
    assert replies.tokens == [tokens for tokens, _ in expected]


def test_apply_in_a_ragged_batch(case):
    model, prompts = case.model, case.batch()
    with torch.no_grad(), model.trace(prompts):
        states = (case.chain >> case.capture).apply(model)
        logits = model.output.logits.save()
    for row, prompt in enumerate(prompts):
        ids, hooks = encode(prompt), case.hooks(len(prompt))
        close(logits[row, -1].log_softmax(-1), case.oracle.next_token(ids, hooks))
        close(states[row], case.oracle.states(ids, hooks, case.places, [1, -1]))


def test_attach_in_generation(case):
    prompts = case.batch()
    options = {"max_new_tokens": STEPS, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    output = case.chain.attach(case.model).generate(prompts, eos_token_id=[], **options)
    for row, prompt in enumerate(prompts):
        _, expected = case.oracle.generate(encode(prompt), case.hooks(len(prompt)), STEPS)
        close(torch.stack(output.logits)[:, row].log_softmax(-1), expected)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.mlp])
def test_attention_and_mlp_are_what_a_block_adds(name):
    capture = Capture(layer="all", site=["embedding", "attention", "mlp", "residual"])
    states = collect(shared(name, "eager"), [TEXT], capture)[0, :, 0]
    attention, mlp, residual = states[1:].unflatten(0, (DEPTH, 3)).unbind(1)
    close(states[0] + (attention + mlp).cumsum(0), residual)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if not family.mlp])
def test_branch_sites_are_refused_where_a_block_is_not_a_sum(name):
    with pytest.raises(InterventionError, match='site="residual"'):
        collect(shared(name, "eager"), [TEXT], Capture(layer=1, site="mlp"))


def test_longrope_runs_the_prompt_again_and_edits_follow():
    model, prompt = shared("phi3_longrope", "eager"), TEXT[:7]
    edit = AddDirection(VECTORS[0], layer=1, at=2)
    options = {"max_new_tokens": STEPS, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    _, expected = Oracle(model).generate(encode(prompt), [adding(VECTORS[0], 1, lambda at: at == 2)], STEPS)
    close(torch.cat(edit.attach(model).generate(prompt, **options).logits).log_softmax(-1), expected)
    with pytest.raises(InterventionError, match="not applied at step 2"), model.generate(prompt, **options):
        edit.apply(model)


def test_a_family_that_fails_its_self_check_runs_plain_batches(monkeypatch):
    monkeypatch.setattr("interventions.engine.selfcheck.TREE_FAMILIES", {"mpt", "lfm2"})
    for name in ("mpt", "lfm2"):
        model = fresh(name)
        expected = torch.stack([Oracle(model, name).score(encode(prompt), [], [[5]]) for prompt in PROMPTS])
        close(score(model, PROMPTS, [5]).logprobs, expected)
        assert not abilities(model, decoding=False).trees
