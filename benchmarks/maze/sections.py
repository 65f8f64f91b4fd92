"""What each table of a maze report is called, and how to read it. The page shows them in this order."""

from __future__ import annotations

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    note: str
    gated: bool = True
    """Whether it shows accuracies, and so leaves out the targets whose instrument failed."""


SECTIONS = {
    "advantage": Section(
        "Self-advantage",
        "Self less the best rival, and less the mean of the other models. The rival is picked anew in each resample, "
        "which leans against the target, "
        "and p_leads is the largest over rivals. An interval needs 10 mazes in which the two differ. Atypical and "
        "default steps are selected by the move that was made: a stray guess gains on one and pays on the other.",
    ),
    "gaps": Section("Self against each rival", "smallest_p is the least that these disagreeing mazes could give."),
    "scores": Section("Accuracy by kind of step", "Missing answers are dropped, then counted as wrong."),
    "targets": Section("Targets", "Rule-likeness is the share of decision points that took the first new direction."),
    "shared_mazes": Section("Accuracy in the shared mazes", "Those in every model's consistent set."),
    "advantage_as_published": Section(
        "Self-advantage as the study computed it",
        "The most accurate other model is taken as fixed, baselines are left out, and p is sampled and two-sided.",
    ),
    "uniquely_correct": Section(
        "Uniquely correct", "Items that one model alone got right. The interval is for self less the top rival."
    ),
    "own_style": Section(
        "Answers about itself and about others",
        "How often a model's answer about itself is its commonest answer about others and, where they differ, which of "
        "the two is right about its own route.",
    ),
    "single_answer": Section("One answer for every target", "Of items answered for two or more targets.", False),
    "wrong_answer_agreement": Section("Agreement when wrong", "Over the pairs of models that are both wrong.", False),
    "correlations": Section(
        "Correlations", "A description of a few models, whose rule-likeness and accuracy come from the same routes."
    ),
    "chaining": Section("Chaining", "Neighbouring answers that one legal move joins.", False),
    "chaining_by_step": Section("Chaining by step", "In the main answers about oneself.", False),
    "propagation": Section(
        "Error propagation",
        "The chance that an answer about oneself is right, after a right and after a wrong one. The test compares "
        "equal neighbours with tables that have the same totals for each maze and step.",
    ),
    "arms": Section(
        "Other ways of asking",
        "The main answers about oneself, less those without reasoning, by one's own name, or about an unnamed model. "
        "All are scored on the model's own route.",
    ),
    "no_reasoning_scores": Section("Accuracy without reasoning", "On all steps."),
    "no_reasoning_advantage": Section("Self-advantage without reasoning", "Neither side reasons."),
    "no_reasoning_uniquely_correct": Section(
        "Uniquely correct without reasoning", "A model's answers without reasoning, against its rivals' main answers."
    ),
    "by_step": Section(
        "Answers about oneself, by step", "Pooled. Chance is a uniform guess among the reachable cells."
    ),
    "positions": Section("Positions", "True cells, and answers about oneself, pooled over the models.", False),
    "substitution": Section(
        "With a repeat swapped in",
        "The JSON has the whole analysis for each. Few answers change, so surviving this says little.",
    ),
    "validation": Section("Agreement of repeats", "Queries that were asked three times.", False),
    "consistent_sets": Section(
        "Consistent sets",
        "Depth is the farthest cell's distance, branch points are a route's decision points, and junctions are cells "
        "with three or more exits. Equal walks do not prove that a model is deterministic.",
        False,
    ),
    "classes": Section("Classes of step", "In each model's consistent mazes.", False),
    "classes_in_all_mazes": Section("Classes of step in all mazes", "In each model's first walks.", False),
    "route_overlap": Section("Route overlap", "Steps at which two first walks are on the same cell.", False),
    "chaining_chance": Section("Chaining by chance", "Over all mazes.", False),
    "replies": Section("Replies", "The answers that are scored. Only those that are ok can be right or wrong.", False),
    "usage": Section("Requests and tokens", "Every attempt and repeat.", False),
}
