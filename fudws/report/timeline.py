"""The ledger with its dates, and where each request stands in it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from fudws.report.facts import ModelState, Standing
from fudws_core.methods.base import ModelVersion
from server_app.workspace import events
from server_app.workspace.history import WEAKEST_FIRST, History
from server_app.workspace.ledger import Entry

Kind = TypeVar("Kind")


def select(entries: Sequence[Entry], kind: type[Kind]) -> list[tuple[Entry, Kind]]:
    return [(entry, entry.event) for entry in entries if isinstance(entry.event, kind)]


def label_of(request: events.Request) -> str:
    return ", ".join(request.names) or "Images that sites have removed"


class Timeline:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries, self.history = entries, History()
        # Erasure -> the silos that remained then.
        self.remaining_at: dict[int, list[str]] = {}
        self.classes_removed: dict[int, int] = {}
        # Model -> each entry that gave it another class, with the hash that it had until then.
        self.former_hashes: dict[int, dict[int, str]] = defaultdict(dict)
        for entry in entries:
            classes = len(self.history.classes)
            if isinstance(entry.event, events.ClassesAdded):
                for model in entry.event.models:
                    self.former_hashes[model][entry.number] = self.history.models[model].hash
            self.history.apply(entry)
            if isinstance(entry.event, events.Erased):
                self.remaining_at[entry.number] = self.history.remaining
                self.classes_removed[entry.number] = classes - len(self.history.classes)

    def time(self, number: int) -> datetime:
        return self.entries[number].time

    def hash_at(self, model: int, entry: int) -> str:
        then = (digest for until, digest in self.former_hashes[model].items() if entry < until)
        return next(then, self.history.models[model].hash)

    @cached_property
    def model_states(self) -> dict[str, ModelState]:
        """By hash, at the coordinator."""
        deletions = select(self.entries, events.Deleted)
        return {
            **dict.fromkeys(self.history.hashes, "superseded"),
            **{digest: "deleted" for _, deleted in deletions for digest in deleted.models},
            **dict.fromkeys(self.history.kept_hashes, "held"),
        }

    def erasure_of(self, request: events.Request) -> int | None:
        for number, erasure in self.history.erasures.items():
            if any(notice.request == request.id for notice in erasure.notices):
                return number
        return None

    def silos_of(self, request: events.Request) -> set[str]:
        """A request for a domain leaves out the silos that went earlier. Its name does not."""
        return set(request.silos).union(*map(self.history.silos_named, request.names))

    def standing(self, request: events.Request) -> Standing:
        if self.erasure_of(request) is None:
            return "pending"
        verdicts = [self.history.forgotten[name].verdict for name in request.names]
        return min(verdicts, key=WEAKEST_FIRST.index, default="exact")

    def made_exact_by(self, request: events.Request) -> int | None:
        """The later erasure whose model no longer descends from the leaver."""
        own, history = self.erasure_of(request), self.history
        if own is None:
            return None
        silos = self.silos_of(request)
        exact = (
            number
            for number, erasure in history.erasures.items()
            if number >= own and history.models[erasure.model].silos.isdisjoint(silos)
        )
        first = next(exact, None)
        return None if first == own else first

    def touched(self, request: events.Request, model: ModelVersion) -> bool:
        if request.silos:
            return not model.silos.isdisjoint(self.silos_of(request))
        # The ledger does not say when vanished images came, so any earlier model may hold them.
        erasure = self.erasure_of(request)
        until = len(self.entries) if erasure is None else self.history.erasures[erasure].attempt
        return bool(model.silos) and model.number < until
