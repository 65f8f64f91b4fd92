"""What each edit does, edits as values, and edits that users write."""

import copy
import pickle
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression

from interventions import (
    AblateDirection,
    AddDirection,
    Capture,
    Direction,
    Edit,
    From,
    InterventionError,
    Marker,
    Patch,
    ProjectOut,
    Prompt,
    Request,
    collect,
    generate,
    score,
)
from tests.interventions.families import DEPTH, WIDTH, encode, shared
from tests.interventions.oracle import Hook, adding, close, differ

U, V, *_ = STATES = torch.randn(9, WIDTH, generator=torch.Generator().manual_seed(2))
H = STATES[2:]
TEXT = "ab§cdef"


@pytest.mark.parametrize(
    ("scale", "size"),
    [("vector", V.norm()), ("unit", 1), ("residual", H.norm(dim=-1)), ("mean_residual", H.norm(dim=-1).mean())],
)
def test_the_size_of_an_addition_is_its_strength(scale, size):
    change = AddDirection(V, layer=0, strength=4, scale=scale).transform(H) - H
    close(change, torch.outer(4 * size * torch.ones(len(H)), V / V.norm()))


@pytest.mark.parametrize(("to", "level"), [(0, 0.0), (1.5, 1.5), (H, (H @ V).mean() / V.norm())])
def test_ablation_sets_one_component_and_keeps_the_rest(to, level):
    edited, others = AblateDirection(V, layer=0, to=to).transform(H), torch.linalg.svd(V[None]).Vh[1:]
    close(edited @ V / V.norm(), level * torch.ones(len(H)))
    close(edited @ others.T, H @ others.T)


@pytest.mark.parametrize(
    "basis",
    [
        torch.stack([U, V]),
        torch.stack([1e-6 * U, 1e6 * V, U - 2 * V, 0 * U]),
        np.stack([U, U + V]).astype(np.float64),
        [Direction(U), Direction(V), Direction(V)],
        {"u": Direction(U), "v": Direction(V)},
    ],
)
def test_any_basis_of_a_subspace_removes_just_that(basis):
    span = torch.stack([U, V], dim=1)
    close(ProjectOut(basis, layer=0).transform(H), H - (span @ torch.linalg.lstsq(span, H.T).solution).T)


def test_rounding_in_a_half_precision_basis_is_not_rank():
    basis = torch.stack([U, V, U + V]).bfloat16()
    close(ProjectOut(basis, layer=0).transform(torch.eye(WIDTH)).trace(), torch.tensor(WIDTH - 2.0))


def test_after_leace_a_new_probe_is_at_chance(llama):
    rng = np.random.default_rng(0)
    labels = np.arange(3000) % 2
    prompts = [[*rng.integers(2, 50, 2).tolist(), int(rng.integers(2, 10) + 8 * label)] for label in labels]
    capture = Capture(layer=0)
    clean = collect(llama, prompts, capture)[:, 0, 0]
    eraser = LeaceEraser.fit(clean[:2000], torch.tensor(labels[:2000]))
    edit = ProjectOut(eraser, layer=0, at=-1)
    erased = collect(llama, [Request(prompt, edit) for prompt in prompts[2000:]], capture)[:, 0, 0]
    close(erased, eraser(clean[2000:]))

    def accuracy(states):
        probe = LogisticRegression(max_iter=1000).fit(states[:500], labels[2000:2500])
        return probe.score(states[500:], labels[2500:])

    assert accuracy(clean[2000:]) > 0.7
    assert abs(accuracy(erased) - 0.5) < 0.07


@pytest.mark.parametrize("name", ["llama", "gpt2", "gemma2", "granite", "bloom"])
def test_ablation_at_every_writer_leaves_nothing_in_the_stream(name):
    model, capture = shared(name, "eager"), Capture(layer="all", site=["embedding", "residual"], at=Prompt())
    edit = AblateDirection(V, layer="all", site=["embedding", "attention", "mlp"])
    clean, ablated = collect(model, [TEXT, Request(TEXT, edit)], capture) @ (V / V.norm())
    assert ablated.abs().max() < 1e-4 and clean.abs().max() > 0.5


def test_patching_a_whole_layer_gives_the_other_prompts_answer(llama, oracle):
    states = collect(llama, ["uvwxyzA"], Capture(layer=1, at=Prompt()))
    scores = score(llama, [Request(TEXT, Patch(states, layer=1, at=Prompt()))], [5])
    close(scores.logprobs[0], oracle.score(encode("uvwxyzA"), [], [[5]]))


def test_a_patch_follows_the_order_of_its_layers_and_positions(llama, oracle):
    states = STATES[:4].reshape(2, 2, WIDTH)
    hooks = [
        Hook(layer, lambda h, _, state=state: state[None], lambda at, position=position: at == position)
        for layer, pair in zip((2, 0), states, strict=True)
        for position, state in zip((4, 1), pair, strict=True)
    ]
    patch, expected = Patch(states, layer=[2, 0], at=[4, 1]), oracle.next_token(encode(TEXT), hooks)
    close(score(llama, [Request(TEXT, patch)], [5]).logprobs[0, 0], expected[5])
    close(patch.attach(llama)(TEXT).logits[0, -1].log_softmax(-1), expected)


def test_order_matters_within_a_layer_and_not_across(llama):
    add, ablate, later = AddDirection(V, layer=1), AblateDirection(V, layer=1), AddDirection(U, layer=2)
    chains = [add >> ablate, ablate, ablate >> add, add >> later, later >> add]
    states = collect(llama, [Request(TEXT, chain) for chain in chains], Capture(layer=3))
    close(states[0], states[1])
    differ(states[0], states[2])
    close(states[3], states[4])


def test_a_place_named_twice_is_edited_once_and_read_twice(llama, oracle):
    request = Request(TEXT, AddDirection(V, layer=[DEPTH - 1, -1], at=[6, -1]))
    places = [(3, "residual"), (3, "residual"), (0, "residual")]
    expected = oracle.states(encode(TEXT), [adding(V, 3)], places, [-1])
    close(collect(llama, [request], Capture(layer=[3, -1, 0]))[0], expected)


def test_edits_are_values():
    vector = V.clone()
    edit = AddDirection(vector, layer=1, at=Marker("§"))
    vector += 1
    same = AddDirection(V.double().numpy(), layer=[1], at=Marker("§"), strength=1)
    assert edit == same and len({edit, same}) == 1
    others = [AddDirection(U, layer=1, at=Marker("§")), AddDirection(V, layer=1), AblateDirection(V, layer=1)]
    assert len({edit, *others}) == 4
    assert AddDirection(Direction(V, layer=2)).layer == 2
    shown = "AddDirection(direction=Direction('sea', layer=2, width=32), strength=2.0, layer=2, at=-1)"
    assert repr(AddDirection(Direction(V, "sea", 2), strength=2, at=-1)) == shown
    with pytest.raises(FrozenInstanceError):
        edit.strength = 2


@pytest.mark.parametrize(
    "edit", [AddDirection(V, layer=1), AblateDirection(V, layer=1, to=H), ProjectOut(H, layer=1), Patch(V, layer=1)]
)
def test_edits_survive_copying_and_any_dtype(edit):
    expected = edit.transform(H)
    for twin in (pickle.loads(pickle.dumps(edit)), copy.deepcopy(edit)):
        assert twin == edit and torch.equal(twin.transform(H), expected)
    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        close(edit.transform(H.to(dtype)), expected.to(dtype), 0.05)


def test_a_huge_activation_survives_capture_and_projection(llama):
    spike = AddDirection(1e5 * torch.eye(WIDTH)[0], layer=1)
    requests = [Request(TEXT, spike), Request(TEXT, spike >> ProjectOut(torch.eye(WIDTH)[0], layer=1))]
    kept, removed = collect(llama, requests, Capture(layer=1))[:, 0, 0]
    assert kept[0] == pytest.approx(1e5, rel=1e-3) and removed[0] == 0
    # Its norm is beyond float16, though each coordinate is not.
    half = torch.full((1, WIDTH), 3e4, dtype=torch.float16)
    assert AddDirection(V, layer=0, strength=0.01, scale="residual").transform(half).isfinite().all()


@dataclass(frozen=True)
class Clamp(Edit):
    limit: float

    def transform(self, h):
        return h.clamp(-self.limit, self.limit)


@dataclass(frozen=True, slots=True)
class SlottedClamp(Edit):
    limit: float

    def transform(self, h):
        return h.clamp_(-self.limit, self.limit)


@dataclass(frozen=True)
class Apply(Edit):
    function: object

    def __post_init__(self):
        """Forgets its parent's."""

    def transform(self, h):
        return self.function(h)


def clamp_by_closure(limit, **place):
    return Apply(lambda h: h.clamp(-limit, limit), **place)


@pytest.mark.parametrize("kind", [Clamp, SlottedClamp, clamp_by_closure])
def test_a_users_edit_runs_on_every_path(llama, oracle, kind):
    limits, ids = (0.5, 2.0), encode(TEXT)
    requests = [Request(TEXT, kind(limit, layer=[1, 2], at=[From(3)])) for limit in limits]
    scores, replies = score(llama, requests, [5]), generate(llama, requests, max_new_tokens=3, stop_tokens=[])
    for row, limit in enumerate(limits):
        hooks = [Hook(layer, lambda h, _, c=limit: h.clamp(-c, c), lambda at: at >= 3) for layer in (1, 2)]
        reply, expected = oracle.generate(ids, hooks, 3)
        close(scores.logprobs[row, 0], expected[0, 5])
        assert replies.tokens[row] == reply
        close(requests[row].edits[0].attach(llama)(TEXT).logits[0, -1].log_softmax(-1), expected[0])


def test_a_users_edit_may_depend_on_its_own_layer(llama, oracle):
    class AddRow(Edit):
        def transform(self, h):
            return h + STATES[self.layer]

    scores = score(llama, [Request(TEXT, AddRow(layer=layer)) for layer in (1, 2)], [5])
    expected = [oracle.score(encode(TEXT), [adding(STATES[layer], layer)], [[5]]) for layer in (1, 2)]
    close(scores.logprobs, torch.stack(expected))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Apply(lambda h: h - h.mean(0), layer=1, at=-1), "each token alone"),
        (Apply(lambda h: h + torch.randn_like(h), layer=1), "must be pure"),
        (Apply(lambda h: h[..., :1], layer=1), "input's shape"),
        (Apply(lambda h: None, layer=1), "input's shape"),
        (Apply(torch.neg), "needs layer="),
    ],
)
def test_a_users_edit_that_breaks_the_contract_is_refused(llama, edit, message):
    with pytest.raises(InterventionError, match=message):
        score(llama, [Request(TEXT, edit)], [5])
