"""Plant a concept inside your own nnsight trace, beside your own reads, and then for a whole reply."""

import click
import torch

from interventions import AddDirection, From, concept_directions, load_model, preview


@click.command(help=__doc__)
@click.option("--model", "name", default="HuggingFaceTB/SmolLM2-360M-Instruct", show_default=True)
def main(name: str) -> None:
    model = load_model(name)
    layer = model.config.num_hidden_layers // 2
    ocean = concept_directions(model, ["ocean", "violin", "hammer", "bread"], layer=layer)["ocean"]
    push = AddDirection(ocean, strength=0.6, scale="residual", at=From(-1))
    prompt = "Last weekend I went to the"
    print(preview(model, prompt, push))

    with torch.no_grad(), model.trace(prompt):
        before = model.model.layers[layer].output[0, -1].save()
        push.apply(model)
        after = model.model.layers[layer].output[0, -1].save()
        logits = model.output.logits[0, -1].save()
    print(f"The last token's state moved by {(after - before).norm() / before.norm():.2f} of its norm.")
    print("Likeliest next tokens:", [model.tokenizer.decode(token) for token in logits.topk(5).indices])

    for label, each in (("clean", model), ("steered", push.attach(model))):
        ids = each.generate(prompt, max_new_tokens=20, do_sample=False)
        print(f"{label}: {model.tokenizer.decode(ids[0])!r}")


if __name__ == "__main__":
    main()
