"""What inference has found so far."""

from dataclasses import dataclass, field

from fudws_core.images.problems import Kind, Problem
from fudws_core.settings import TaskName


@dataclass
class Findings:
    # The federation's classes as `class_key` gives them, if known. They settle some doubts.
    classes: frozenset[str] = frozenset()
    # Each names its choices. A site with a doubt is not read until it has a description.
    doubts: list[Problem] = field(default_factory=list)
    # Evidence that was seen and that safely goes unused.
    notes: list[str] = field(default_factory=list)
    tables_without_labels: list[str] = field(default_factory=list)  # each with the reason
    leave_out: dict[str, str] = field(default_factory=dict)  # pattern -> why
    task: TaskName = "classification"

    def doubt(self, place: object, question: str) -> None:
        self.doubts.append(Kind.UNCLEAR.at(place, question))
