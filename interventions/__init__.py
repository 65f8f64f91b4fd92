"""Change and read a language model, in your own nnsight trace or through an engine that shares work."""

from interventions.directions.audit import Audit, CollinearWarning
from interventions.directions.bank import Bank
from interventions.directions.concepts import concept_directions, concept_directions_by_layer
from interventions.directions.contrasts import (
    Contrast,
    contrast_direction,
    contrast_directions,
    contrast_directions_by_layer,
    labelled_directions,
)
from interventions.directions.direction import Direction
from interventions.directions.probe import probe_direction
from interventions.edits import AblateDirection, AddDirection, Patch
from interventions.engine.effects import Effects
from interventions.engine.generation import Replies, generate
from interventions.engine.lens import lens
from interventions.engine.rows import Request
from interventions.engine.scoring import Scores, Work, collect, estimate, score
from interventions.errors import InterventionError
from interventions.files.contrasts import read_contrasts
from interventions.files.loading import load_directions
from interventions.files.saving import save_directions
from interventions.files.texts import read_named_texts, read_texts
from interventions.models.loading import load_model
from interventions.operations import Capture, Chain, Edit
from interventions.preview import Preview, preview
from interventions.projection import ProjectOut
from interventions.selectors import From, Generated, Marker, Prompt, Selector, Span

__all__ = [
    "AblateDirection",
    "AddDirection",
    "Audit",
    "Bank",
    "Capture",
    "Chain",
    "CollinearWarning",
    "Contrast",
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
    "concept_directions",
    "concept_directions_by_layer",
    "contrast_direction",
    "contrast_directions",
    "contrast_directions_by_layer",
    "estimate",
    "generate",
    "labelled_directions",
    "lens",
    "load_directions",
    "load_model",
    "preview",
    "probe_direction",
    "read_contrasts",
    "read_named_texts",
    "read_texts",
    "save_directions",
    "score",
]
