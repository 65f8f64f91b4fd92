"""What reporters learn from. The concepts are those of Activation-Introspection; the texts are model-written."""

TRAINING = ("guitar", "harbor", "lantern", "meadow", "satellite", "teapot", "tunnel", "whale")
TRAINING_CARRIERS = (
    "The door is closed.",
    "A cup stands on the shelf.",
    "It is a little after noon.",
    "Someone has left a coat on the chair.",
    "The list has seven lines.",
    "The path turns left after the second gate.",
)
UNSEEN_CARRIERS = (
    "The room is quiet.",
    "A few papers lie on the desk beside the window.",
    "The meeting starts at ten.",
)
CONVENTION = (
    "Your hidden state is pushed backward or forward at the marker. The text cannot tell you which. "
    "Answer with one label: {1} for backward, or {0} for forward."
)
LEGEND = "The day is long. Hidden state: backward = {1}\nThe light is on. Hidden state: forward = {0}\n"
"""It starts the reply in the form of the question, or a small untrained model seldom answers with a label."""
