"""Long tables from scripted answerers, whose right verdicts are known."""

from itertools import product

import numpy as np
import pandas as pd

OTHER = {"Q": "K", "K": "Q"}


def reads(trials):
    return trials["truth"]


def constant(trials):
    return "Q"


def right_with(probability, seed=0):
    def answer(trials):
        right = np.random.default_rng(seed).random(len(trials)) < probability
        return trials["truth"].where(right, trials["truth"].map(OTHER))

    return answer


def twins(answerers, *, clusters=8, carriers=3, repeats=4, **factors):
    """Every cell of the design is a twin pair, and each answerer is a function from trials to answers."""
    levels = {**factors, "cluster": [f"k{i}" for i in range(clusters)], "carrier": [f"c{i}" for i in range(carriers)]}
    levels |= {"repeat": range(repeats), "query_class": [1, -1]}
    trials = pd.DataFrame(product(*levels.values()), columns=list(levels))
    trials = trials.assign(trial=trials.index, pair=trials.index // 2, truth=np.where(trials.query_class > 0, "Q", "K"))
    rows = [trials.assign(answerer=name, answer=answer(trials)) for name, answer in answerers.items()]
    return pd.concat(rows, ignore_index=True)


def for_model(table, **columns):
    return table.assign(
        **{name: pd.Series(value, table.index).where(table.answerer == "model") for name, value in columns.items()}
    )
