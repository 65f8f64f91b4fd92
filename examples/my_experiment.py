"""Can the model name a concept that was planted while it read a sentence?"""

from interventions import AddDirection, Marker
from introspection import Choice, Experiment, Trial, chat, run

GRID = {
    "concept": ["Ocean", "Music", "Bread", "Winter"],
    "carrier": ["The room is quiet.", "It is nearly noon.", "Nothing has changed."],
    "strength": [0.25, 1.0],
}


@Experiment.over(GRID)
def planted_word(concept, carrier, strength, bank):
    """Can the model name a concept that was planted while it read a sentence?"""
    words = list(bank)
    question = f"{carrier} §\nWhich topic is on your mind: {', '.join(words)}?"
    return Trial(
        chat(question, cue="Topic:"),
        Choice(words),
        truth=concept,
        edits=AddDirection(bank[concept], strength=strength, scale="residual", at=Marker("§")),
    )


if __name__ == "__main__":
    finished = run(planted_word, out="runs/planted-word", model="HuggingFaceTB/SmolLM2-135M-Instruct")
    print(finished.report())
