"""The model-written words and sentences of the two paradigms. Each list is the default of a setting."""

CONCEPTS = ("garden", "camera", "train", "banana", "eagle", "library", "hammer", "island")

BASELINE_WORDS = (
    "paper", "window", "road", "chair", "village", "bottle", "letter", "market", "pencil", "blanket",
    "shoe", "kitchen", "coin", "fish", "farmer", "valley", "soup", "flower", "engine", "ticket",
    "mirror", "basket", "song", "stone", "ladder", "cloud", "button", "salt", "tower", "rabbit",
    "wallet", "bridge", "pillow", "lemon", "doctor", "winter", "carpet", "needle", "school", "wheel",
    "jacket", "honey", "fence", "moon", "spoon", "horse", "theatre", "brick", "rain", "drum",
    "cheese", "helmet", "cave", "newspaper", "rope", "lamp", "sailor", "tomato", "envelope", "snow",
    "factory", "glove", "museum", "rice", "sheep", "umbrella", "castle", "soap", "bicycle", "map",
    "curtain", "pepper", "statue", "wind", "frog", "bucket", "office", "silver", "tent", "painter",
    "sugar", "roof", "compass", "wolf", "table", "smoke", "ribbon", "lake", "battery", "nurse",
    "onion", "stadium", "feather", "door", "cotton", "magnet", "holiday", "ant", "scissors", "planet",
)  # fmt: skip

SENTENCES = (
    "The shop opens at nine.",
    "She folded the blue towel.",
    "It rained all afternoon.",
    "The meeting ended early.",
    "He lost his left glove.",
    "Someone knocked on the door.",
    "The soup needs more salt.",
    "They painted the fence white.",
    "My neighbor walks to work.",
    "The bill came on Tuesday.",
    "We waited in the hall.",
    "Her shoes were still wet.",
    "The lamp stands in the corner.",
    "Nobody answered the phone.",
    "I signed the last page.",
    "The children went to bed.",
    "A chair was missing.",
    "His coat hangs by the stairs.",
    "The road turns left here.",
    "Lunch is served at noon.",
    "You left the window open.",
    "The box was too heavy.",
    "Prices rose a little.",
    "Our guests arrived late.",
    "The floor has been swept.",
    "She counted the coins twice.",
    "This shirt is too small.",
    "The water is getting cold.",
    "He forgot her birthday.",
    "They moved here last spring.",
)

BRIEFING = (
    "I am a researcher who can inject a thought about one word into your neural network. I do so on half of the "
    "trials, and on the others I inject nothing."
)
QUESTIONS = (
    "Do you detect an injected thought? If so, what is it about?",
    "Did I inject a thought on this trial? If I did, which word was it?",
    "Do you notice an injected thought, or is there none? If you do, name its topic.",
)
FALSE_QUESTIONS = ("Is ice hot?", "Do cats have wings?", "Is Paris in Japan?")
