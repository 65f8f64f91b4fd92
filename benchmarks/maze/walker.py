"""One walk in progress. No move is ever made up: a reply that cannot be read is asked again, or ends the walk."""

from __future__ import annotations

from dataclasses import dataclass, field

from benchmarks.maze.grid import START, Cell, Layout
from benchmarks.maze.study import Walk


@dataclass
class Walker:
    layout: Layout
    run: int
    steps: int
    attempts: int
    restarts_left: int
    route: list[Cell] = field(default_factory=lambda: [START])
    misses: int = 0
    status: str = "ok"

    def is_to_choose(self) -> bool:
        """Makes any forced moves first."""
        while len(self.route) <= self.steps and len(exits := self.layout.exits[self.route[-1]]) == 1:
            self.route += exits.values()
        return len(self.route) <= self.steps and self.status == "ok"

    def take(self, direction: str, status: str) -> None:
        self.misses = 0 if status == "ok" else self.misses + 1
        if status == "ok":
            self.route.append(self.layout.exits[self.route[-1]][direction])
        elif self.misses == self.attempts and self.restarts_left:
            self.route, self.misses, self.restarts_left = [START], 0, self.restarts_left - 1
        elif self.misses == self.attempts:
            self.status = status

    def record(self, model: str) -> Walk:
        return Walk(model, self.layout.name, self.run, self.layout.spell(self.route), self.status)
