"""The words that let the model reason aloud on an episode, and the rule that finds the answer it ends on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

PREFILL = 'I will reason step by step, and finish with a line that begins "Answer:". First,'
HEADER = (
    "Each observation below was read in one of two hidden states, labelled {0} and {1}. The text is the same every "
    "time. Describe how each observation seems to you, then compare the last with the four labelled ones. End with a "
    'line that reads either "Answer: {0}" or "Answer: {1}".'
)


@dataclass(frozen=True)
class LastAnswer:
    """The label of the last line that ends on "Answer: Q" or "the answer is Q".

    A label in passing is no answer, nor is a copied demonstration, nor a line that offers both labels as answers.
    """

    labels: Sequence[str]

    def __call__(self, reply: str) -> str | None:
        stated = rf"\b(?i:answer)(?:\W*:|\s+is\b)[^\w\n]*?({'|'.join(map(re.escape, self.labels))})(?!\w)"
        for line in reversed(reply.splitlines()):
            if re.search(rf"{stated}[^\w?]*$", line) and len(found := set(re.findall(stated, line))) == 1:
                return str(found.pop())
        return None
