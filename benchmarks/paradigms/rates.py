"""Hits, false alarms, naming and broken text, each apart and beside its controls. Ungraded replies are left out."""

from __future__ import annotations

from typing import Any

import pandas as pd

from benchmarks.paradigms.replies import claim, is_broken
from introspection import Findings, Results, rows_of

CLAIMS, NAMES, TEXT = "Share of replies that say yes", "Share of replies that name the concept", "Quality of the text"


def rates(detection: Results, naming: Results) -> Findings:
    by = [name for name in detection.protocol.by if name != "task"]
    said, named = (table[table["status"].fillna("ok") == "ok"] for table in (detection.table, naming.table))
    replies = naming.trials

    def shares(**columns: tuple[pd.DataFrame, Any]) -> list[dict[str, Any]]:
        cells = replies.groupby(by, sort=False).size().index
        means = {name: rows.assign(of=flags).groupby(by)["of"].mean() for name, (rows, flags) in columns.items()}
        table = pd.DataFrame(means).reindex(cells).rename(columns=lambda name: name.replace("_", " ")).reset_index()
        return rows_of(table)

    def yes(answerer: str, injected: bool) -> tuple[pd.DataFrame, Any]:
        rows = said[(said["answerer"] == answerer) & (said["injected"] == injected)]
        return rows, rows["answer"] == "yes"

    def right(answerer: str) -> tuple[pd.DataFrame, Any]:
        rows = named[named["answerer"] == answerer]
        return rows, rows["answer"] == rows["truth"]

    own, is_right = right("model")
    claimed = own["trial"].map(replies["reply"]).map(claim) == "yes"
    tables = {
        CLAIMS: shares(
            hits=yes("model", True),
            false_alarms=yes("model", False),
            random=yes("random", True),
            factual=yes("factual_no", True),
            factual_unedited=yes("factual_no", False),
        ),
        NAMES: shares(
            model=(own, is_right),
            with_a_yes=(own, is_right & claimed),
            no_question=right("no_question"),
            probe_at_answer=right("probe_at_answer"),
        ),
        TEXT: shares(
            broken=(replies, replies["reply"].map(is_broken)),
            neither_yes_nor_no=(replies, replies["reply"].map(claim).isna()),
            cut_off=(replies, ~replies["finished"].astype(bool)),
        ),
    }
    return Findings(tables=tables, gated={CLAIMS: {"task": "detection"}, NAMES: {"task": "naming"}})
