from .analysis import Report, analyse, read_table
from .comparators.adding import add_probe, compare
from .comparators.base import Comparator, Context, Reading, StateReader
from .comparators.live import Lens, OwnWords, PromptOnly
from .comparators.probing import FewShot, Fitted, few_shot_readers
from .design.benchmark import BANK_AUDIT, Benchmark, Stages
from .design.grading import Grader, Parse
from .design.registry import list_benchmarks, load_benchmark
from .design.settings import BaseSettings, Count, Many, Sentences, Settings, Strength, Text, Words
from .design.trials import Choice, FreeText, Stage, Trial, chat
from .errors import InputError
from .protocol import Answerer, Findings, Gate, Plot, Protocol
from .runs.lab import Lab
from .runs.launch import Plan, dry_run, run
from .runs.results import Results
from .runs.run import Run, report
from .subjects.base import Response, Subject

__all__ = [
    "BANK_AUDIT",
    "Answerer",
    "BaseSettings",
    "Benchmark",
    "Choice",
    "Comparator",
    "Context",
    "Count",
    "FewShot",
    "Findings",
    "Fitted",
    "FreeText",
    "Gate",
    "Grader",
    "InputError",
    "Lab",
    "Lens",
    "Many",
    "OwnWords",
    "Parse",
    "Plan",
    "Plot",
    "PromptOnly",
    "Protocol",
    "Reading",
    "Report",
    "Response",
    "Results",
    "Run",
    "Sentences",
    "Settings",
    "Stage",
    "Stages",
    "StateReader",
    "Strength",
    "Subject",
    "Text",
    "Trial",
    "Words",
    "add_probe",
    "analyse",
    "chat",
    "compare",
    "dry_run",
    "few_shot_readers",
    "list_benchmarks",
    "load_benchmark",
    "read_table",
    "report",
    "run",
]
