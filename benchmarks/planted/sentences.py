"""The longer lists of sentences behind the planted-state benchmarks. All are model-written."""

MORE_CARRIERS = (
    "It is early in the afternoon.",
    "The list has several entries.",
    "Someone left the door half open.",
    "This line is much like the last one.",
    "The meeting will start a little later than planned.",
    "All is as it was.",
    "A short note was added at the bottom of the page.",
    "They waited for a while and then went on.",
)
"""As neutral as the shared carriers: a fitted probe needs more than three."""

TWO_SENTENCES = (
    "The room is quiet. A few papers lie on the desk.",
    "It is early in the afternoon. Someone left the door half open.",
    "The list has several entries. Most of them are short.",
)

_OPENINGS = (
    "I often think about the {}",
    "She wrote a few lines about the {}",
    "We stopped to look at the {}",
    "He asked a question about the {}",
    "There was a picture of the {}",
    "Nobody had mentioned the {}",
    "The children were talking about the {}",
    "They finally found the {}",
)
_ENDINGS = (".", " yesterday.", " for some reason.", " at the end of the day.", ", and that was all.")
FRAMES = tuple(opening + ending for opening in _OPENINGS for ending in _ENDINGS)
"""Everyday sentences with a slot for a concept."""
