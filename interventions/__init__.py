"""Change and read a language model, in your own nnsight trace or through an engine that shares work."""

from interventions.directions.direction import Direction
from interventions.edits import AblateDirection, AddDirection, Patch, ProjectOut
from interventions.engine.effects import Effects
from interventions.engine.generation import Replies, generate
from interventions.engine.rows import Request
from interventions.engine.scoring import Scores, Work, collect, estimate, lens, score
from interventions.errors import InterventionError
from interventions.models.loading import load_model
from interventions.operations import Capture, Chain, Edit
from interventions.preview import Preview, preview
from interventions.selectors import From, Generated, Marker, Prompt, Selector, Span

__all__ = [
    "AblateDirection",
    "AddDirection",
    "Capture",
    "Chain",
    "Direction",
    "Edit",
    "Effects",
    "From",
    "Generated",
    "InterventionError",
    "Marker",
    "Patch",
    "Preview",
    "ProjectOut",
    "Prompt",
    "Replies",
    "Request",
    "Scores",
    "Selector",
    "Span",
    "Work",
    "collect",
    "estimate",
    "generate",
    "lens",
    "load_model",
    "preview",
    "score",
]
