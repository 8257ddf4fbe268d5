"""The Strategy: FedAvg whose rounds can also be those of an erasure.

Its hooks take and return what Flower's do, with each model as one array of safetensors bytes,
because Flower pays a request for each array. `start` runs plain FedAvg on them. Operations call
`run_round`, which reads the models from the workspace and commits the result to it.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fudws_core.audit.verdict import pooled_accuracy
from fudws_core.patches import apply_patch, compressed_layout
from fudws_core.protocol import Job
from fudws_core.weights import Weights, halve, pack, unpack
from server_app.rounds.aggregation import NoQuorum, aggregate, check_attendance, checked, mean_patch
from server_app.rounds.assignments import Assignment, evaluation, ordinary_round
from server_app.rounds.conversation import Conversation
from server_app.rounds.parcels import Parcels
from server_app.rounds.replies import Answer, Spool
from server_app.workspace import Workspace, events
from server_app.workspace.evaluations import save_evaluation
from server_app.workspace.progress import progress_at
from server_app.workspace.summary import scores_in

log = logging.getLogger("flwr")


def as_array(blob: bytes) -> Array:
    return Array("uint8", (len(blob),), "safetensors", blob)


def array_key(role: str, assignment: int) -> str:
    """A round's first assignment has the plain roles. Others, such as standbys, ride along."""
    return f"{role}-{assignment}" if assignment else role


class UnlearningStrategy(Strategy):
    def __init__(self, grid: Grid, workspace: Workspace, operation: str = "train") -> None:
        self.grid, self.workspace, self.history = grid, workspace, workspace.history
        self.settings = workspace.settings_for(operation)
        self.silos = Conversation(grid, workspace, self.settings)
        self.parcels = Parcels(workspace)
        # Of the round in flight.
        self._next: Sequence[Assignment] = []
        self._assignments: Sequence[Assignment] = []
        self._steps: dict[int, events.Step] = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Broadcast θ, which is `arrays["model"]`, to the remaining silos.

        In the first round of a surgery that is the origin, and θ and θ_prev go with it as
        "current" and "previous".
        """
        history = self.history
        usual = ordinary_round(
            self.workspace, self.settings, events.MAIN, history.current, history.remaining
        )
        job = usual.job.model_copy(update={"number": server_round, "keep_as": None})
        return self._broadcast(self._next or [replace(usual, job=job)], arrays)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """The silos return only weights, and their weighted mean is the next θ."""
        arrays = ArrayRecord()
        with closing(Spool(self.workspace.folder)) as spool:
            self._steps = dict(self._read(replies, spool))
            for index in self._steps:
                arrays[array_key("model", index)] = as_array(pack(self._average(index, spool)))
        return arrays, self._metrics()

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        usual = evaluation(events.MAIN, self.history.current, self.history.remaining)
        return self._broadcast(self._next or [usual], arrays)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        with closing(Spool(self.workspace.folder)) as spool:
            self._steps = dict(self._read(replies, spool))
        return self._metrics()

    def summary(self) -> None:
        log.info("FedAvg with unlearning, on %s", ", ".join(self.history.remaining))

    def run_round(self, assignments: Sequence[Assignment]) -> list[int]:
        """Send, wait, commit. Returns the ledger's number for each step committed."""
        arrays = ArrayRecord()
        for index, assignment in enumerate(assignments):
            for role, model in assignment.models.items():
                arrays[array_key(role, index)] = as_array(self.workspace.load(model))
        models, steps = self.exchange(assignments, arrays)
        if assignments[0].job.action == "train":
            return self.commit([self._store(index, models) for index in steps])
        return self.commit([events.Evaluated(**dict(step)) for step in steps.values()])

    def exchange(
        self, assignments: Sequence[Assignment], arrays: ArrayRecord
    ) -> tuple[ArrayRecord, dict[int, events.Step]]:
        """Send and wait. Returns the averages, and who did what for each assignment."""
        job, self._next = assignments[0].job, assignments
        configure = self.configure_train if job.action == "train" else self.configure_evaluate
        messages = list(configure(job.number, arrays, ConfigRecord(), self.grid))
        replies = self.silos.roster.exchange(messages, self.settings.round_deadline)
        if job.action == "train":
            return self.aggregate_train(job.number, replies)[0], self._steps
        self.aggregate_evaluate(job.number, replies)
        return ArrayRecord(), self._steps

    def commit(self, steps: Sequence[events.Event]) -> list[int]:
        self.silos.look_for_requests()
        for step in steps:
            if isinstance(step, events.Evaluated):
                save_evaluation(self.workspace, step)
        numbers = [self.workspace.record(step) for step in steps]
        for number in numbers:
            log.info("%s", progress_at(self.workspace, number))
        self.workspace.finish_deletions()
        return numbers

    def _broadcast(self, assignments: Sequence[Assignment], arrays: ArrayRecord) -> list[Message]:
        self._assignments, self._next = assignments, []
        self._starts = {key: unpack(array.data) for key, array in arrays.items()}
        self._layouts, self._patches = dict(self._starts), dict[int, Weights]()
        self._outgoing: dict[str, dict[str, Array]] = defaultdict(dict)
        jobs: dict[str, list[Job]] = defaultdict(list)
        for index, assignment in enumerate(assignments):
            job, keys = assignment.job, {role: array_key(role, index) for role in assignment.models}
            shared = {key: arrays[key] for key in keys.values()}
            if job.half:
                self._layouts |= {key: halve(self._starts[key]) for key in shared}
                shared = {key: as_array(pack(self._layouts[key])) for key in shared}
            elif assignment.returns_patches:
                self._layouts[keys["model"]] = compressed_layout(self._starts[keys["model"]])
                others = (keys[role] for role in assignment.send)
                shared |= {key: as_array(pack(halve(self._starts[key]))) for key in others}
            parents = [model.number for model in assignment.models.values()]
            for silo in assignment.silos:
                own: dict[str, object] = {"models": keys, "parents": parents}
                self._outgoing[silo].update(shared)
                if assignment.as_parcel:
                    key = keys[job.parcel_role] = array_key(job.parcel_role, index)
                    held = self.silos.held.get(silo, [])
                    own["parcel"], blob = self.parcels.wrap(assignment.model, held)
                    self._outgoing[silo][key] = as_array(blob)
                if job.subject == "model":
                    own["local"] = self.history.local_keys.get(silo)
                jobs[silo].append(job.model_copy(update=own))
        self._jobs = jobs
        return self.silos.messages(assignments[0].job.action, jobs, self._outgoing)

    def _average(self, index: int, spool: Spool) -> Weights:
        assignment, step, key = (
            self._assignments[index],
            self._steps[index],
            array_key("model", index),
        )
        start, reply_of = self._starts[key], partial(spool.get, key)
        if not assignment.returns_patches:
            return aggregate(assignment, start, step, reply_of)
        previous = unpack(self.workspace.load(assignment.previous)) if assignment.previous else None
        patch = self._patches[index] = mean_patch(
            start, step, reply_of, assignment.momentum, previous
        )
        return checked(apply_patch(start, patch), like=start)

    def _read(self, replies: Iterable[Message], spool: Spool) -> Iterator[tuple[int, events.Step]]:
        """Who did what for each assignment that enough silos answered."""
        answers = self.silos.answers(replies, self._layouts, spool)
        for index, assignment in enumerate(self._assignments):
            parts, missing = {}, {}
            for silo in sorted(assignment.silos):
                answer = answers.get(silo, Answer(None, "is offline"))
                if answer.problem or not answer.reply:
                    missing[silo] = str(answer.problem)
                    continue
                earlier_jobs = sum(silo in other.silos for other in self._assignments[:index])
                keys = self._jobs[silo][earlier_jobs].models
                parts[silo] = events.Part(
                    **dict(answer.reply.results[earlier_jobs]),
                    received=sum(len(self._outgoing[silo][key].data) for key in keys.values()),
                    sent=spool.size(keys["model"], silo),
                )
            parent = assignment.model.number
            step = events.Step(track=assignment.track, parent=parent, silos=parts, missing=missing)
            # A standby that rides along must not hold up training. It lags instead.
            with suppress(*([NoQuorum] if index else [])):
                check_attendance(self.workspace, self.settings.quorum, assignment, step)
                yield index, step

    def _metrics(self) -> MetricRecord:
        """Accuracy is of the model that the silos received, on their held-out images."""
        parts = self._steps[0].silos
        accuracy = pooled_accuracy(scores_in(parts).values())
        images = {"num-examples": sum(part.images for part in parts.values())}
        return MetricRecord({**images} if accuracy is None else {**images, "accuracy": accuracy})

    def _store(self, index: int, arrays: ArrayRecord) -> events.Round:
        assignment, step = self._assignments[index], self._steps[index]
        read_at_silos = [number for part in step.silos.values() for number in part.parents]
        behind = self.history.shapers_of(
            [*read_at_silos, *(m.number for m in assignment.send.values())]
        )
        others = (behind | assignment.also_shaped_by) - assignment.model.silos - step.silos.keys()
        digest = self.workspace.store(arrays[array_key("model", index)].data)
        if index in self._patches:
            self.parcels.remember(digest, assignment.model, self._patches[index])
        return events.Round(
            **dict(step),
            hash=digest,
            lineage=assignment.job.lineage,
            method=assignment.job.method,
            also_shaped_by=sorted(others),
        )
