"""The state of a federation, worked out from its ledger and nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from fudws_core.audit.verdict import Verdict
from fudws_core.errors import FudwsError, suggest
from fudws_core.methods.base import ModelVersion
from fudws_core.protocol import Notice, Scores
from fudws_core.records import Record
from server_app.workspace import events
from server_app.workspace.events import MAIN
from server_app.workspace.ledger import Entry

STANDBY, ATTEMPT = "standby:", "attempt-"
WEAKEST_FIRST: tuple[Verdict, ...] = ("unverified", "passed", "exact")


def attempt_track(number: int) -> str:
    return f"{ATTEMPT}{number}"


def local_key(parent: ModelVersion) -> str:
    """Where a silo keeps the local model that it trains from `parent`."""
    return f"local-{parent.number}-{parent.hash[:12]}"


def holds_a_probe_test(entry: Entry) -> bool:
    parts = entry.event.silos.values() if isinstance(entry.event, events.Evaluated) else ()
    return any(part.scores and part.scores.probes for part in parts)


class Forgotten(Record):
    name: str
    method: str
    verdict: Verdict


class History:
    created: events.Created
    origin: ModelVersion

    def __init__(self) -> None:
        self.silos: dict[str, events.Enrolled] = {}
        self.models: dict[int, ModelVersion] = {}
        # The models of each live track, oldest first.
        self.tracks: dict[str, list[ModelVersion]] = {}
        # The number of a model that ends a training -> that of the model whose head it replaced.
        self.bodies: dict[int, int] = {}
        # ModelVersion number -> silo -> its latest scores in full precision.
        self.scores: dict[int, dict[str, Scores]] = defaultdict(dict)
        self.solo_scores: dict[str, Scores | None] = {}
        self.local_keys: dict[str, str] = {}
        # Silo -> its training images, when it last said.
        self.images: dict[str, int] = {}
        self.planned_rounds = 0
        # The model's rounds when the latest silo joined it. An erasure forgets that too.
        self.rounds_at_joining = 0
        # Silos hold their updates of every round since the origin.
        self.updates_kept = True
        self.requests: dict[str, events.Request] = {}
        self.attempt: tuple[int, events.AttemptStarted] | None = None
        self.attempt_steps: list[Entry] = []
        # Both since the last erasure.
        self.gave_up: events.GaveUp | None = None
        self.was_tested_before = False
        self.erasures: dict[int, events.Erased] = {}
        self.forgotten: dict[str, Forgotten] = {}
        self.deleted_through = 0
        self.confirmed_through: dict[str, int] = {}
        self.revoked: set[str] = set()
        self.declared: events.Declared | None = None
        self.adoption: events.Round | None = None
        # Codes of the classes that are still in the model.
        self.classes: list[str] = []
        self.additions: dict[int, events.ClassesAdded] = {}
        # Lineage -> silo -> its latest count of images that it no longer has.
        self.gone: dict[int, dict[str, events.Vanished]] = defaultdict(dict)
        # Every model that there has been, by hash, with the number of the entry that made it.
        self.hashes: dict[str, int] = {}

    def apply(self, entry: Entry) -> None:
        event = entry.event
        if self.attempt and getattr(event, "track", None) == attempt_track(self.attempt[0]):
            self.attempt_steps.append(entry)
        match event:
            case events.Created():
                self.created, self.classes = event, event.blueprint.classes
                self.hashes[event.origin] = entry.number
                self.origin = self.models[entry.number] = ModelVersion(entry.number, event.origin)
                self.tracks[MAIN] = [self.origin]
            case events.Declared():
                self.declared = event
            case events.Enrolled():
                is_new, self.silos[event.silo] = event.silo not in self.silos, event
                if is_new:
                    self.rounds_at_joining = self.current.rounds
                    self._add_to_adopted_model(event)
                self.confirmed_through.setdefault(event.silo, self.last_erasure)
            case events.Planned():
                self.planned_rounds = event.rounds
            case events.Round():
                self._add_model(entry.number, event)
            case events.Evaluated():
                scored = {silo: part.scores for silo, part in event.silos.items() if part.scores}
                self.scores[event.parent].update(scored)
            case events.Prepared():
                self.solo_scores.update({silo: part.scores for silo, part in event.silos.items()})
            case events.Request():
                self.requests[event.id] = event
            case events.AttemptStarted():
                if self.attempt:
                    self.tracks.pop(attempt_track(self.attempt[0]), None)
                self.was_tested_before |= any(map(holds_a_probe_test, self.attempt_steps))
                self.attempt, self.attempt_steps = (entry.number, event), []
            case events.GaveUp():
                self.gave_up = event
            case events.ClassesAdded():
                self._add_classes(entry.number, event)
            case events.Erased():
                self._erase(entry.number, event)
            case events.Deleted():
                self.deleted_through = event.erasure
            case events.Confirmed():
                self.confirmed_through[event.silo] = event.erasure
            case events.Revoked():
                self.revoked.add(event.silo)
            case events.Vanished():
                self.count_gone(event)

    def count_gone(self, event: events.Vanished) -> None:
        """A count that names no lineage holds for all, until the silo says otherwise."""
        for lineage in self.lineages if event.lineage is None else [event.lineage]:
            self.gone[lineage][event.silo] = event

    def _add_model(self, number: int, event: events.Round) -> None:
        parent = self.models[event.parent]
        rounds = parent.rounds + (event.method is None)
        if event.track == MAIN and self.has_frozen_backbone:  # a head is all of its training
            rounds = max(self.planned_rounds, self.current.rounds)
        if event.method == events.ADOPTED:
            self.adoption, rounds = event, self.planned_rounds
        silos = parent.silos.union(event.silos, event.also_shaped_by)
        model = ModelVersion(number, event.hash, rounds, event.lineage, silos)
        self.models[number], self.hashes[model.hash] = model, number
        self.tracks[event.track] = [*self._without_heads(event.track), model]
        if event.method == events.HEAD:
            self.bodies[number] = event.parent
        self.images.update({silo: part.images for silo, part in event.silos.items()})
        if event is self.adoption:
            # Surgery has no θ_prev.
            self.tracks[MAIN], self.updates_kept = [model], False
            for silo in self.silos.values():
                self._add_to_adopted_model(silo)
        elif event.track == MAIN and not event.head_exchanges:
            self.local_keys.update(dict.fromkeys(event.silos, local_key(parent)))
            self.updates_kept &= all("history" in part.measures for part in event.silos.values())

    def _add_to_adopted_model(self, silo: events.Enrolled) -> None:
        """While a trainer is absent, any silo may be that one under another spelling."""
        if self.unnamed([silo.silo]) and not self.absent_trainers:
            return
        for number, model in self.models.items():
            if self.is_adopted(model):
                self.models[number] = replace(model, silos=model.silos | {silo.silo})
        self._renew_tracks()

    def _renew_tracks(self) -> None:
        self.origin = self.models[self.origin.number]
        for track, models in self.tracks.items():
            self.tracks[track] = [self.models[model.number] for model in models]

    def _rehash(self, hashes: Mapping[int, str]) -> None:
        for number, digest in hashes.items():
            self.models[number] = replace(self.models[number], hash=digest)
            self.hashes[digest] = number
        self._renew_tracks()

    def _add_classes(self, number: int, event: events.ClassesAdded) -> None:
        self.classes, self.additions[number] = [*self.classes, *event.codes], event
        self._rehash(event.models)
        # What the silos have kept of their own training has too few outputs now.
        self.local_keys.clear()
        self.updates_kept = False

    def _erase(self, number: int, event: events.Erased) -> None:
        if fewer := event.classes:
            self.classes = fewer.kept
            self._rehash({event.model: fewer.model, self.origin.number: fewer.origin})
        model = self.models[event.model]
        if model.silos:
            # The schedule goes on from where it was, whatever rounds a method made.
            model = self.models[event.model] = replace(model, rounds=self.current.rounds)
        self.erasures[number] = event
        self.tracks, self.bodies, self.rounds_at_joining = {MAIN: [model]}, {}, 0
        self.local_keys.clear()
        self.updates_kept = False
        self.attempt, self.attempt_steps = None, []
        self.gave_up, self.was_tested_before = None, False
        for notice in event.notices:
            for name in notice.names:
                own = Forgotten(name=name, method=event.method, verdict=event.verdict)
                # A domain is no more forgotten than a silo that left it earlier.
                inside = model.silos.intersection(self.silos_named(name)) - {name}
                earlier = [self.forgotten[silo] for silo in sorted(inside & self.forgotten.keys())]
                weakest = min([own, *earlier], key=lambda r: WEAKEST_FIRST.index(r.verdict))
                self.forgotten[name] = weakest.model_copy(update={"name": name})
        # A retraining also makes earlier, inexact erasures exact.
        for name, record in self.forgotten.items():
            if record.verdict != "exact" and model.silos.isdisjoint(self.silos_named(name)):
                self.forgotten[name] = Forgotten(name=name, method=event.method, verdict="exact")

    @property
    def current(self) -> ModelVersion:
        return self.tracks[MAIN][-1]

    @property
    def has_frozen_backbone(self) -> bool:
        return bool(self.created.fixed.get("frozen_backbone"))

    @property
    def trainers(self) -> list[str]:
        """Of the adopted model, as the operator named them."""
        return self.adoption.also_shaped_by if self.adoption else []

    @property
    def absent_trainers(self) -> list[str]:
        """Those that are neither a silo nor a domain here. They can be forgotten all the same."""
        known = {*self.silos, *self.domains_of(self.silos)}
        return [name for name in self.trainers if name not in known]

    def unnamed(self, silos: Iterable[str]) -> list[str]:
        """Those of these silos that the operator did not name as trainers."""
        named = set(self.trainers)
        return sorted(silo for silo in silos if named.isdisjoint((silo, self.silos[silo].domain)))

    def is_adopted(self, model: ModelVersion) -> bool:
        """Whether it is the adopted model, or descends from it."""
        return self.adoption is not None and model.lineage == self.adoption.lineage

    def body_of(self, model: ModelVersion) -> ModelVersion:
        """Training goes on from before an agreed head, so a pause in it changes nothing."""
        return self.models[self.bodies[model.number]] if model.number in self.bodies else model

    def predates_a_class(self, model: ModelVersion) -> bool:
        return model.number < max(self.additions, default=0)

    def _without_heads(self, track: str) -> list[ModelVersion]:
        """Only a track's last model can be one."""
        models = self.tracks.get(track, [])
        return models[:-1] if models and models[-1].number in self.bodies else models

    @property
    def previous(self) -> ModelVersion | None:
        """The model before the last round."""
        trained = self._without_heads(MAIN)
        return trained[-2] if len(trained) > 1 else None

    @property
    def standbys(self) -> dict[str, ModelVersion]:
        return {
            track.removeprefix(STANDBY): models[-1]
            for track, models in self.tracks.items()
            if track.startswith(STANDBY)
        }

    def target_rounds(self, schedule: int, more: int | None) -> int:
        """Without a number of rounds to add: finish an interrupted run, or else the schedule."""
        done = self.current.rounds
        if more is not None:
            return done + more
        return self.planned_rounds if self.planned_rounds > done else max(done, schedule)

    def shapers_of(self, numbers: Iterable[int]) -> set[str]:
        """The silos behind these models. Anyone may be behind one that the ledger does not know."""
        models = (self.models.get(number) for number in numbers)
        anyone = [*self.silos, *self.trainers]
        return {silo for model in models for silo in (model.silos if model else anyone)}

    def standby_silos(self, name: str) -> list[str]:
        return sorted(set(self.remaining) - set(self.silos_named(name)))

    def usable_standby(self, leavers: Iterable[str]) -> ModelVersion | None:
        """One that still holds images which a silo has removed would bring them back."""
        model = self.standby_without(leavers)
        return None if model is None or self.removed_from(model) else model

    def standby_start(self, name: str) -> ModelVersion:
        """Where training of this standby goes on. One that holds removed images starts again."""
        model = self.standbys.get(name, self.origin)
        return self.origin if self.removed_from(model) else model

    @property
    def lineages(self) -> list[int]:
        """Of every stored model."""
        return sorted({model.lineage for model in self.stored_models} - {0})

    def removed_from(self, model: ModelVersion, archived: bool = False) -> dict[str, int]:
        """Silo -> images that it no longer has and that this model learned from."""
        counts = self.gone[model.lineage]
        found = {silo: c.archived if archived else c.images for silo, c in sorted(counts.items())}
        return {silo: n for silo, n in found.items() if n and silo not in self.erased_silos}

    @property
    def removed_from_any(self) -> dict[str, int]:
        """Silo -> the most such images that any stored model holds."""
        counts = (pair for model in self.stored_models for pair in self.removed_from(model).items())
        return dict(sorted(counts))

    @property
    def stored_models(self) -> list[ModelVersion]:
        stored = [self.origin]
        for track, models in self.tracks.items():
            count = 2 if track == MAIN else 1 if track.startswith(STANDBY) else 3
            stored += models[-count - (models[-1].number in self.bodies) :]
        # An attempt may go back to the head that it agreed on before its latest recovery.
        heads = [e.number for e in self.attempt_steps if getattr(e.event, "head_exchanges", 0)]
        return stored + [self.models[number] for number in heads[-2:]]

    @property
    def kept_hashes(self) -> set[str]:
        """Every other model file is to be deleted."""
        return {model.hash for model in self.stored_models}

    @property
    def last_erasure(self) -> int:
        return max(self.erasures, default=0)

    @property
    def notices(self) -> list[Notice]:
        return [notice for erasure in self.erasures.values() for notice in erasure.notices]

    @property
    def erased_silos(self) -> set[str]:
        return {silo for notice in self.notices for silo in notice.silos}

    @property
    def pending(self) -> list[events.Request]:
        done = {notice.request for notice in self.notices}
        return [request for request in self.requests.values() if request.id not in done]

    @property
    def known_requests(self) -> set[str]:
        return {id for request in self.requests.values() for id in (request.id, *request.repeats)}

    @property
    def remaining(self) -> list[str]:
        """The silos that may be sent anything: those that no request names."""
        leavers = {silo for request in self.requests.values() for silo in request.silos}
        return sorted(self.silos.keys() - leavers)

    @property
    def unconfirmed(self) -> list[str]:
        """Remaining silos that may still hold a model from before the last erasure."""
        return [s for s in self.remaining if self.confirmed_through[s] < self.last_erasure]

    def domains_of(self, silos: Iterable[str]) -> list[str]:
        return sorted({self.silos[silo].domain for silo in silos})

    def silos_named(self, name: str) -> list[str]:
        """A domain's silos, or the one silo of that name."""
        in_domain = sorted(silo.silo for silo in self.silos.values() if silo.domain == name)
        if not in_domain and name not in self.silos and name not in self.trainers:
            known = [*self.silos, *self.domains_of(self.silos), *self.trainers]
            raise FudwsError(f"There is no domain or silo '{name}'. {suggest(name, known)}")
        return in_domain or [name]

    def standby_without(self, leavers: Iterable[str]) -> ModelVersion | None:
        """A standby made for just these silos, whose lineage shows that it saw no leaver."""
        gone = self.erased_silos.union(leavers)
        for name, model in self.standbys.items():
            left_out = self.erased_silos.union(self.silos_named(name))
            if left_out == gone and model.silos.isdisjoint(gone):
                return model
        return None
