"""The Strategy: FedAvg whose rounds can also be those of an erasure.

Its hooks take and return what Flower's do, with each model as one array of safetensors bytes,
because Flower pays a request for each array. `start` runs plain FedAvg on them. Operations call
`run_round`, which reads the models from the workspace and commits the result to it.
"""

import logging
import math
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fudws_core.audit.verdict import pooled_accuracy
from fudws_core.methods.base import Update
from fudws_core.patches import apply_patch, compressed_layout
from fudws_core.protocol import Job
from fudws_core.sums.fixed_point import Codes, FixedPoint
from fudws_core.weights import Weights, add, halve, pack, unpack
from server_app.rounds.aggregation import NoQuorum, check_attendance, checked, patch_for, plain_sum
from server_app.rounds.assignments import Assignment, evaluation, ordinary_round
from server_app.rounds.conversation import Conversation
from server_app.rounds.parcels import Parcels
from server_app.rounds.replies import Answer, Spool
from server_app.rounds.secure_sum import SecureSum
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
        self._secure: SecureSum | None = None
        self._opened: tuple[FixedPoint, Codes] | None = None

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
                arrays[array_key("model", index)] = as_array(pack(self._next_model(index, spool)))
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
        if not self._is_secure(assignments[0]):
            return self.commit(self._carry_out(assignments))
        # Each sum has its own keys and survivors, so none can share a message.
        done = self._carry_out(assignments[:1])
        for standby in assignments[1:]:
            with suppress(NoQuorum):
                done += self._carry_out([standby])
        return self.commit(done)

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

    def _carry_out(self, assignments: Sequence[Assignment]) -> list[events.Event]:
        arrays = ArrayRecord()
        for index, assignment in enumerate(assignments):
            for role, model in assignment.models.items():
                arrays[array_key(role, index)] = as_array(self.workspace.load(model))
        models, steps = self.exchange(assignments, arrays)
        if assignments[0].job.action == "train":
            return [self._store(index, models) for index in steps]
        return [events.Evaluated(**dict(step)) for step in steps.values()]

    def _is_secure(self, assignment: Assignment) -> bool:
        """The model that one silo makes alone shows its weights anyway."""
        is_a_sum = assignment.job.action == "train" and len(assignment.silos) > 1
        return is_a_sum and self.silos.has_secure_sums

    def _begin_secure_sum(self, assignment: Assignment) -> SecureSum:
        job, latest = assignment.job, self.history.tracks.get(assignment.track, [assignment.model])
        name = f"{assignment.track}/{latest[-1].number}/{job.subject}/{job.number}"
        # The operator has chosen that this erasure waits for nobody.
        if any(request.allow_missing for request in self.history.pending):
            name += f"/{secrets.token_hex(4)}"
        return SecureSum(self.silos, assignment.silos, name)

    def _broadcast(self, assignments: Sequence[Assignment], arrays: ArrayRecord) -> list[Message]:
        self._assignments, self._next, self._opened = assignments, [], None
        first = assignments[0]
        self._secure = self._begin_secure_sum(first) if self._is_secure(first) else None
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
        if not self._secure:
            return self.silos.messages(first.job.action, jobs, self._outgoing)
        steps = dict.fromkeys(self._secure.keys, self._secure.order)
        asked = {silo: jobs[silo] for silo in steps}
        return self.silos.messages("train", asked, self._outgoing, steps, wants_keys=True)

    def _next_model(self, index: int, spool: Spool) -> Weights:
        assignment, step = self._assignments[index], self._steps[index]
        key = array_key("model", index)
        start, reply_of = self._starts[key], partial(spool.get, key)
        if assignment.combine:
            updates = (
                Update(silo, part.images, reply_of(silo)) for silo, part in step.silos.items()
            )
            return checked(assignment.combine(start, updates), like=start)
        job = self._job_of(min(step.silos), index)
        fixed_point, total = self._opened or plain_sum(start, job, step, reply_of)
        change = fixed_point.mean(total, math.fsum(part.weight for part in step.silos.values()))
        if not assignment.returns_patches:
            return checked(add(start, change), like=start)
        previous = unpack(self.workspace.load(assignment.previous)) if assignment.previous else None
        patch = self._patches[index] = patch_for(start, change, assignment.momentum, previous)
        return checked(apply_patch(start, patch), like=start)

    def _read(self, replies: Iterable[Message], spool: Spool) -> Iterator[tuple[int, events.Step]]:
        """Who did what for each assignment that enough silos answered."""
        answers = self.silos.answers(replies, self._layouts, spool)

        def attendance(index: int) -> events.Step:
            step = self._step(index, answers, spool)
            # A second try has the silos of the first, which were enough then.
            quorum = 0 if self._secure and self._secure.is_second_try else self.settings.quorum
            check_attendance(self.workspace, quorum, self._assignments[index], step)
            return step

        if self._secure:
            job, start = self._job_of(min(self._secure.keys), 0), self._starts["model"]
            self._opened = self._secure.open(answers, start, job, partial(attendance, 0))
        for index in range(len(self._assignments)):
            # A standby that rides along must not hold up training. It lags instead.
            with suppress(*([NoQuorum] if index else [])):
                yield index, attendance(index)

    def _step(self, index: int, answers: Mapping[str, Answer], spool: Spool) -> events.Step:
        assignment, parts = self._assignments[index], {}
        missing = dict(self._secure.missing) if self._secure else {}
        for silo in sorted(set(assignment.silos) - missing.keys()):
            answer = answers.get(silo, Answer(None, "is offline"))
            if answer.problem or not answer.reply:
                missing[silo] = str(answer.problem)
                continue
            keys = self._job_of(silo, index).models
            parts[silo] = events.Part(
                **dict(answer.reply.results[self._earlier_jobs(silo, index)]),
                received=sum(len(self._outgoing[silo][key].data) for key in keys.values()),
                sent=self._opened[0].size if self._opened else spool.size(keys["model"], silo),
            )
        return events.Step(
            track=assignment.track,
            parent=assignment.model.number,
            silos=parts,
            missing=dict(sorted(missing.items())),
            secure=self._secure is not None,
        )

    def _earlier_jobs(self, silo: str, index: int) -> int:
        return sum(silo in other.silos for other in self._assignments[:index])

    def _job_of(self, silo: str, index: int) -> Job:
        return self._jobs[silo][self._earlier_jobs(silo, index)]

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
