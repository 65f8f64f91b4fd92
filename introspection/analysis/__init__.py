"""From a long table of answers to verdicts. Nothing here needs a model."""

from introspection.analysis.metrics import (
    bootstrap_interval,
    constant_answer_rate,
    contrast,
    format_rate,
    interval,
    mean_label_mass,
    pair_accuracy,
    pair_on,
    parse_rate,
    trial_accuracy,
    units,
    versus,
)
from introspection.analysis.pipeline import analyse
from introspection.analysis.report import Report
from introspection.analysis.results import Contrast, GateResult, Group, Score, Verdict, Versus
from introspection.analysis.tables import read_table, rows_of, select

__all__ = [
    "Contrast",
    "GateResult",
    "Group",
    "Report",
    "Score",
    "Verdict",
    "Versus",
    "analyse",
    "bootstrap_interval",
    "constant_answer_rate",
    "contrast",
    "format_rate",
    "interval",
    "mean_label_mass",
    "pair_accuracy",
    "pair_on",
    "parse_rate",
    "read_table",
    "rows_of",
    "select",
    "trial_accuracy",
    "units",
    "versus",
]
