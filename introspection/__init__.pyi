from .analysis import Report, analyse, read_table, rows_of
from .comparators.adding import add_probe, compare
from .comparators.base import Comparator, Context, Reading, StateReader
from .comparators.given import Given
from .comparators.live import Lens, OwnWords, PromptOnly
from .comparators.no_question import NO_QUESTION, NoQuestion
from .comparators.probing import FewShot, Fitted, few_shot_readers
from .comparators.rerun import RandomEdits, Rerun
from .comparators.vetted import Vetted
from .design.benchmark import BANK_AUDIT, Benchmark, Stages
from .design.grading import Grade, Grader, Match, Parse, ReplyGrader
from .design.registry import list_benchmarks, load_benchmark
from .design.settings import BaseSettings, Count, Many, Sentences, Settings, Strength, Text, Words
from .design.trials import Choice, FreeText, Stage, Trial, chat
from .errors import InputError
from .experiment.declaration import Experiment
from .experiment.judge import Judge
from .experiment.regrading import regrade
from .protocol import Answerer, Findings, Gate, Plot, Protocol
from .runs.lab import Lab
from .runs.launch import Plan, dry_run, run
from .runs.results import Results
from .runs.run import Run, report
from .subjects.base import Response, Subject
from .subjects.callable import CallableSubject
from .subjects.endpoint import Endpoint, EndpointSubject
from .training import Recipe, Training, train_adapter

__all__ = [
    "BANK_AUDIT",
    "NO_QUESTION",
    "Answerer",
    "BaseSettings",
    "Benchmark",
    "CallableSubject",
    "Choice",
    "Comparator",
    "Context",
    "Count",
    "Endpoint",
    "EndpointSubject",
    "Experiment",
    "FewShot",
    "Findings",
    "Fitted",
    "FreeText",
    "Gate",
    "Given",
    "Grade",
    "Grader",
    "InputError",
    "Judge",
    "Lab",
    "Lens",
    "Many",
    "Match",
    "NoQuestion",
    "OwnWords",
    "Parse",
    "Plan",
    "Plot",
    "PromptOnly",
    "Protocol",
    "RandomEdits",
    "Reading",
    "Recipe",
    "ReplyGrader",
    "Report",
    "Rerun",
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
    "Training",
    "Trial",
    "Vetted",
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
    "regrade",
    "report",
    "rows_of",
    "run",
    "train_adapter",
]
