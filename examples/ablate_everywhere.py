"""Remove one direction from everything that writes to the residual stream, and check that none of it is left."""

import click

from interventions import AblateDirection, Capture, Prompt, Request, collect, concept_directions, generate, load_model


@click.command(help=__doc__)
@click.option("--model", "name", default="HuggingFaceTB/SmolLM2-360M-Instruct", show_default=True)
def main(name: str) -> None:
    model = load_model(name)
    layer = model.config.num_hidden_layers * 3 // 4
    ocean = concept_directions(model, ["ocean", "violin", "hammer", "bread"], layer=layer)["ocean"]
    ablate = AblateDirection(ocean, layer="all", site=["embedding", "attention", "mlp"])

    prompt = "Whales and dolphins live in the"
    requests = [Request(prompt), Request(prompt, ablate)]
    along = collect(model, requests, Capture(layer="all", at=Prompt())) @ ocean.unit
    replies = generate(model, requests, max_new_tokens=12)
    for label, components, text in zip(("clean", "ablated"), along, replies.texts, strict=True):
        print(f"{label}: largest component at any layer and token {components.abs().max():.4f}; reply {text!r}")


if __name__ == "__main__":
    main()
