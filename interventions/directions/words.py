"""The model-written defaults behind concept directions. Each can be replaced by an argument."""

TEMPLATES = (
    "I keep thinking about the {}",
    "The next chapter is all about the {}",
    "She drew a picture of the {}",
    "Yesterday we talked for hours about the {}",
    "Please tell me more about the {}",
    "The word on the card was {}",
)

FILLERS = ("thing", "item", "object")

# Everyday nouns of many kinds, none of them in a built-in benchmark's bank.
NEUTRAL_WORDS = (
    "paper", "window", "road", "chair", "village", "bottle", "letter", "market",
    "pencil", "blanket", "shoe", "kitchen", "coin", "fish", "farmer", "valley",
    "soup", "flower", "engine", "ticket", "mirror", "basket", "song", "stone",
)  # fmt: skip
