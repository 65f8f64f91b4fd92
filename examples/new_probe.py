"""A new probe baseline, scored on a run's cached activations beside the model and the built-in readers."""

import click
import numpy as np

import introspection
from probes import check_probe


class NearestExample:
    """Gives a state the label of the example that it is nearest to."""

    def fit(self, states, labels):
        self.states, self.labels = np.array(states), np.array(labels)
        return self

    def predict(self, states):
        return self.labels[np.linalg.norm(states[:, None] - self.states, axis=-1).argmin(1)]


@click.command()
@click.option("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
def main(model):
    check_probe(NearestExample())
    run = introspection.run("codebook", model=model, size="smoke", tasks="polarity_weak")
    print(introspection.compare(run, NearestExample()))


if __name__ == "__main__":
    main()
