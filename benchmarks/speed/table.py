"""What was measured, as values, as JSON and as a table."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

_KEY = (
    "Ratio: the baseline's time over the toolkit's. Same kernel: with the baseline given the engine's matrix product, "
    "which leaves the gain from sharing alone. Allowed: tokens asked over tokens computed. Reached: the share of that "
    "which sharing gained. Targets are for the default models on two cores. Differences are the largest for "
    "log-probabilities and states (relative), and a count for tokens and answers; below float32 they are not judged."
)


@dataclass(frozen=True)
class Timing:
    name: str
    about: str
    model: str | None
    dtype: str | None
    requests: int
    batch_size: int
    """The baseline's."""
    toolkit_seconds: float
    by_hand_seconds: float
    same_kernel_seconds: float | None
    allowed: float | None
    target: float | None
    differences: dict[str, float]
    matches: bool | None
    """None in low precision, where the two ways round differently."""

    @property
    def ratio(self) -> float:
        return self.by_hand_seconds / self.toolkit_seconds

    @property
    def same_kernel_ratio(self) -> float | None:
        return self.same_kernel_seconds and self.same_kernel_seconds / self.toolkit_seconds

    @property
    def reached(self) -> float | None:
        return self.allowed and (self.same_kernel_ratio or self.ratio) / self.allowed

    def cells(self) -> list[str | Text]:
        gaps = [f"{name} {gap:{'d' if isinstance(gap, int) else '.1e'}}" for name, gap in self.differences.items()]
        return [
            Text(self.name),
            Text(_times(self.ratio), "bold" if self.ratio >= (self.target or 0) else "bold yellow"),
            *map(_times, (self.target, self.same_kernel_ratio, self.allowed)),
            "" if self.reached is None else f"{self.reached:.0%}",
            Text("\n".join(["MISMATCH", *gaps]), "red") if self.matches is False else Text("\n".join(gaps)),
        ]


@dataclass(frozen=True)
class Timings:
    device: str
    threads: int
    rows: list[Timing]

    @property
    def mismatches(self) -> list[str]:
        return [row.name for row in self.rows if row.matches is False]

    def to_json(self) -> str:
        derived = ("ratio", "same_kernel_ratio", "reached")
        rows = [asdict(row) | {name: getattr(row, name) for name in derived} for row in self.rows]
        return json.dumps(vars(self) | {"rows": rows}, indent=2)

    def __rich__(self) -> Group:
        figures = ("Ratio", "Target", "Same\nkernel", "Allowed", "Reached")
        columns = [Column("Work", overflow="fold"), *(Column(name, justify="right", no_wrap=True) for name in figures)]
        table = Table(*columns, "Difference", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        notes = Table.grid(padding=(0, 2))
        for row in self.rows:
            table.add_row(*row.cells())
            setting = f" {row.model}, {row.dtype}, by hand in batches of {row.batch_size}." if row.model else ""
            times = f"{row.requests:,} requests in {row.toolkit_seconds:.3g} s, against {row.by_hand_seconds:.3g} s"
            notes.add_row(Text(row.name), Text(f"{row.about}. {times}.{setting}", "dim"))
        return Group(Text(f"On {self.device}, with {self.threads} CPU threads"), table, notes, Text(f"\n{_KEY}", "dim"))


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"
