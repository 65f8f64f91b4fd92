"""Random edits and selectors, each with its meaning written out for the oracle."""

import torch

from interventions import AblateDirection, AddDirection, From, Generated, Marker, Patch, ProjectOut, Prompt, Span
from tests.interventions.oracle import Hook


def random_selector(rng, length, text=None):
    """A selector, the prompt positions that it names, and how many of the reply's. `text` has a letter a token."""
    index, others = rng.randrange(length), rng.sample(range(length), min(length, 2))
    options = [
        (None, set(range(length)), 99),
        (Prompt(), set(range(length)), 0),
        (index, {index}, 0),
        (-1, {length - 1}, 0),
        ([at - length for at in others], set(others), 0),
        (From(index - length), set(range(index, length)), 99),
        (Generated(), set(), 99),
        (Generated(first=1), set(), 1),
        (index | Generated(first=2), {index}, 2),
    ]
    if text:
        piece, starts = text[index : index + 2], []
        while (start := text.find(piece, starts[-1] + len(piece) if starts else 0)) >= 0:
            starts.append(start)
        options += [
            (Marker(piece), {start + len(piece) - 1 for start in starts}, 0),
            (Span(piece), {start + offset for start in starts for offset in range(len(piece))}, 0),
            (From(piece), set(range(starts[0], length)), 99),
        ]
    return rng.choice(options)


def random_place(rng, depth):
    """`layer=` and `site=`, and the (layer, site) pairs that they name, in the order that a capture gives them."""
    first, second = rng.sample(range(depth), 2)
    layer, layers = rng.choice([(first, [first])] * 3 + [([first, second - depth], [first, second]), (-1, [depth - 1])])
    if depth < 8 and rng.random() < 0.1:
        layer, layers = "all", range(depth)
    sites = rng.choice([["residual"]] * 4 + [["attention"], ["mlp"], ["embedding"], ["mlp", "embedding", "residual"]])
    places = [(None, "embedding")] * ("embedding" in sites)
    places += [(index, site) for index in layers for site in sites if site != "embedding"]
    return {"layer": layer, "site": sites}, places


def random_edit(rng, vectors, depth, length, text=None):
    """An edit, and the hooks that do the same."""
    at, in_prompt, in_reply = random_selector(rng, length, text)
    place, places = random_place(rng, depth)
    v, strength, place = rng.choice(vectors), rng.choice([0.5, -0.25]), place | {"at": at}
    u, axes = v / v.norm(), torch.linalg.qr(vectors[:2].T).Q

    def add(scale):
        return AddDirection(v, strength=strength, scale=scale, **place)

    def by_the_mean(h, positions):
        return h + strength * u * h[[at < length for at in positions]].norm(dim=-1).mean()

    options = [
        (add("vector"), lambda h, _: h + strength * v),
        (add("unit"), lambda h, _: h + strength * u),
        (add("residual"), lambda h, _: h + strength * h.norm(dim=-1, keepdim=True) * u),
        (AblateDirection(v, to=strength, **place), lambda h, _: h + torch.outer(strength - h @ u, u)),
        (ProjectOut(vectors[:2], **place), lambda h, _: h - h @ axes @ axes.T),
        (Patch(v, **place), lambda h, _: v.expand_as(h)),
    ]
    if in_prompt:
        options.append((add("mean_residual"), by_the_mean))
    edit, change = rng.choice(options)

    def where(position):
        return position in in_prompt or length <= position < length + in_reply

    return edit, [Hook(layer, change, where, site) for layer, site in places]
