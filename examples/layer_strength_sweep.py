"""Plant each of four concepts at many layers and strengths, and plot how often it is named and at what damage."""

from itertools import product

import click
from einops import rearrange, reduce
from matplotlib.figure import Figure

from interventions import AddDirection, Marker, Request, concept_directions, load_model, score

WORDS = ["ocean", "violin", "hammer", "bread"]
STRENGTHS = [0, 0.25, 0.5, 1, 2, 4]
PROMPT = "Copy each word.\ncat: cat\ntable: table\nriver: river\n§:"


@click.command(help=__doc__)
@click.option("--model", "name", default="HuggingFaceTB/SmolLM2-360M-Instruct", show_default=True)
@click.option("--out", default="layer_strength_sweep.png", show_default=True)
def main(name: str, out: str) -> None:
    model = load_model(name)
    depth = model.config.num_hidden_layers
    layers = range(0, depth, max(depth // 8, 1))
    banks = [concept_directions(model, WORDS, layer=layer) for layer in layers]
    requests = [
        Request(PROMPT, AddDirection(bank[word], strength=strength, scale="residual", at=Marker("§")))
        for strength, bank, word in product(STRENGTHS, banks, WORDS)
    ]
    scores = score(model, requests, [f" {word}" for word in WORDS], effects=True)

    sizes = {"strength": len(STRENGTHS), "word": len(WORDS)}
    shares = rearrange(scores.logprobs.softmax(-1), "(strength layer word) said -> strength layer word said", **sizes)
    damage = reduce(scores.effects.damage, "(strength layer word) -> strength layer", "mean", **sizes)
    panels = {
        "Planted word's share of the four (chance 0.25)": (shares.diagonal(dim1=2, dim2=3).mean(-1), 1),
        "Damage: KL from the clean answer, in nats": (damage, None),
    }
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, (title, (values, highest)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        figure.colorbar(axes.imshow(values.numpy(), origin="lower", aspect="auto", vmin=0, vmax=highest))
        axes.set(title=title, xlabel="Layer", ylabel="Strength, in residual norms")
        axes.set_xticks(range(len(layers)), map(str, layers))
        axes.set_yticks(range(len(STRENGTHS)), map(str, STRENGTHS))
    figure.savefig(out, dpi=120)
    print(f"Scored {len(requests)} requests and saved {out}")


if __name__ == "__main__":
    main()
