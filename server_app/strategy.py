"""The Strategy: FedAvg that looks for requests to forget before every send and commit."""

import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fudws_core.errors import FudwsError
from fudws_core.methods.base import Model, Update
from fudws_core.protocol import Reply, Task
from fudws_core.weights import Weights, add, average, fault_in, halve, pack, unpack
from server_app import events
from server_app.contacts import NOT_APPROVED, note_contacts
from server_app.inventories import record_inventory
from server_app.plans import Plan
from server_app.replies import Answer, Spool, read_answer
from server_app.requests import note_withdrawal, take_in
from server_app.restoring import take_up_lost_erasure
from server_app.roster import Roster
from server_app.summary import describe_step
from server_app.tasks import task_for
from server_app.workspace import Workspace

log = logging.getLogger("flwr")
QUERY_DEADLINE = 60.0


class Interrupted(Exception):
    """A request to forget has arrived, and the round in flight is discarded."""


class NoQuorum(FudwsError):
    """Too few deployed silos answered."""


class UnlearningStrategy(Strategy):
    """Its state is the workspace, so operations drive it by `run_round`, not by `start`."""

    def __init__(self, grid: Grid, workspace: Workspace, operation: str = "train") -> None:
        self.workspace, self.history = workspace, workspace.history
        self.settings = workspace.settings_for(operation)
        self.roster = Roster(grid, workspace, self.settings.connect_wait, self.look_for_requests)
        self.plans: Sequence[Plan] = []
        self._sent: dict[str, Weights] = {}
        self._sizes: dict[str, int] = {}
        self._tasks: list[tuple[Message, Task]] = []

    def look_for_requests(self) -> None:
        if take_in(self.workspace):
            raise Interrupted

    def run_round(self, plans: Sequence[Plan]) -> list[int]:
        """Send, wait, commit. Returns the ledger's number for each step committed."""
        self.plans, number = plans, plans[0].job.number
        training = plans[0].job.action == "train"
        configure = self.configure_train if training else self.configure_evaluate
        aggregate = self.aggregate_train if training else self.aggregate_evaluate
        messages = list(configure(number, self._pack_models(), ConfigRecord(), self.roster.grid))
        known = len(self.workspace.ledger.entries)
        aggregate(number, self.roster.exchange(messages, self.settings.round_deadline))
        new = self.workspace.ledger.entries[known:]
        return [entry.number for entry in new if isinstance(entry.event, events.Step)]

    def ask_around(self, wait: float = 0) -> list[str]:
        """Send no model: hear of withdrawals, and have old models deleted.

        Returns the silos that gave an account of their images.
        """
        self.plans, silos = [], self.history.remaining
        self.roster.wait_for(silos, wait)
        messages = self._messages("query", silos, ArrayRecord())
        replies = self.roster.exchange(messages, min(QUERY_DEADLINE, self.settings.round_deadline))
        with closing(Spool(self.workspace.folder)) as spool:
            answers = self._collect(replies, spool)
        self.look_for_requests()
        accounts = {silo: answer.reply for silo, answer in answers.items() if answer.reply}
        for silo, reply in accounts.items():
            if reply.refusal == "leavers-images":
                raise FudwsError(f"Silo '{silo}' {answers[silo].problem}.")
        return [silo for silo, reply in accounts.items() if reply.inventory]

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._messages("train", self._planned_silos(), arrays)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._messages("evaluate", self._planned_silos(), arrays)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        with closing(Spool(self.workspace.folder)) as spool:
            rounds = [
                events.Round(
                    **dict(step),
                    hash=self.workspace.store(pack(self._combine(plan, step, spool))),
                    lineage=plan.job.lineage,
                    method=plan.job.method,
                )
                for plan, step in self._steps(replies, spool)
            ]
        self._commit(rounds)
        return None, None

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        with closing(Spool(self.workspace.folder)) as spool:
            self._commit(
                [events.Evaluated(**dict(step)) for _, step in self._steps(replies, spool)]
            )

    def summary(self) -> None:
        log.info("FedAvg with unlearning, on %s", ", ".join(self.history.remaining))

    def weights(self, model: Model) -> Weights:
        return unpack(self.workspace.load(model))

    def _planned_silos(self) -> list[str]:
        return sorted({silo for plan in self.plans for silo in plan.silos})

    def _pack_models(self) -> ArrayRecord:
        """One array a model: Flower pays a request for each array."""
        arrays, self._sent, self._sizes = ArrayRecord(), {}, {}
        for plan in self.plans:
            for name, model in plan.arrays.values():
                blob = self.workspace.load(model)
                self._sent[name] = halve(unpack(blob)) if plan.job.half else unpack(blob)
                blob = pack(self._sent[name]) if plan.job.half else blob
                self._sizes[name] = len(blob)
                arrays[name] = Array("uint8", (len(blob),), "safetensors", blob)
        return arrays

    def _messages(self, kind: str, silos: Sequence[str], arrays: ArrayRecord) -> list[Message]:
        self._tasks = []
        nodes = self.roster.online()
        for silo in (silo for silo in nodes if silo in silos):
            jobs = [
                plan.job.model_copy(
                    update={
                        "models": {role: name for role, (name, _) in plan.arrays.items()},
                        "local": self.history.local_keys.get(silo),
                    }
                )
                for plan in self.plans
                if silo in plan.silos
            ]
            task = task_for(self.workspace, self.settings, silo, jobs)
            models = {name: arrays[name] for job in jobs for name in job.models.values()}
            content = RecordDict(
                {
                    "task": ConfigRecord({"json": task.model_dump_json()}),
                    "models": ArrayRecord(models),
                }
            )
            lifetime = self.settings.round_deadline if self.workspace.deployed else None
            self._tasks.append((Message(content, nodes[silo], kind, ttl=lifetime), task))
        return [message for message, _ in self._tasks]

    def _collect(self, replies: Iterable[Message], spool: Spool) -> dict[str, Answer]:
        answers: dict[str, Answer] = {}
        for message in replies:
            asked = message.metadata.reply_to_message_id
            task = next(task for sent, task in self._tasks if sent.metadata.message_id == asked)
            answer = answers[task.silo] = read_answer(message, task, self._sent, spool)
            if answer.reply:
                self._heed(task.silo, answer.reply)
        if self.workspace.deployed:
            heard = {s: a for s, a in answers.items() if a.reply or a.problem == NOT_APPROVED}
            problems = {silo: answer.problem for silo, answer in heard.items()}
            note_contacts(self.workspace, self.roster.grid.run.fab_hash, problems)
        self.look_for_requests()
        return answers

    def _heed(self, silo: str, reply: Reply) -> None:
        """Act on what a silo says of itself, whatever becomes of the round."""
        workspace, history = self.workspace, self.history
        if reply.refusal == "withdrawn":
            note_withdrawal(workspace, silo)
        for notice in reply.notices:
            take_up_lost_erasure(workspace, notice)
        if reply.era == workspace.era and silo in history.unconfirmed:
            workspace.record(events.Confirmed(erasure=history.last_erasure, silo=silo))
        if reply.inventory:
            record_inventory(workspace, silo, reply.inventory)

    def _job_index(self, plan: Plan, silo: str) -> int:
        return [id(other) for other in self.plans if silo in other.silos].index(id(plan))

    def _steps(self, replies: Iterable[Message], spool: Spool) -> list[tuple[Plan, events.Step]]:
        answers = self._collect(replies, spool)
        steps: list[tuple[Plan, events.Step]] = []
        asked = {task.silo for _, task in self._tasks}
        for plan in self.plans:
            parts, missing = {}, {}
            for silo in sorted(plan.silos):
                silent = "did not answer before round-deadline" if silo in asked else "is offline"
                answer, index = answers.get(silo, Answer(None, silent)), self._job_index(plan, silo)
                if answer.problem or not answer.reply:
                    missing[silo] = str(answer.problem)
                    continue
                parts[silo] = events.Part(
                    **dict(answer.reply.results[index]),
                    received=sum(self._sizes[name] for name, _ in plan.arrays.values()),
                    sent=spool.size(silo, index),
                )
            step = events.Step(
                track=plan.track, parent=plan.model.number, silos=parts, missing=missing
            )
            # A standby that rides along must not hold up training. It lags instead.
            with suppress(*([NoQuorum] if steps else [])):
                self._check_attendance(plan, step)
                steps.append((plan, step))
        return steps

    def _check_attendance(self, plan: Plan, step: events.Step) -> None:
        absences = "".join(f"Silo '{silo}' {why}.\n" for silo, why in step.missing.items())
        needed = math.ceil(self.settings.quorum * len(plan.silos) - 1e-9)
        # A simulated silo has no reason to be missing, and results must be repeatable.
        if step.missing and not self.workspace.deployed:
            logs = self.workspace.simulated_folder("NAME") / "state" / "log.jsonl"
            raise FudwsError(f"{absences}The round was discarded. Silos log to {logs}.")
        if len(step.silos) < needed:
            raise NoQuorum(
                f"{absences}The round was discarded: it needs {needed} of {len(plan.silos)} "
                "silos (the quorum setting). Run the command again when they are back."
            )
        domains_of = self.history.domains_of
        if plan.needs_every_domain and domains_of(step.silos) != domains_of(plan.silos):
            raise FudwsError(
                f"{absences}Surgery needs every remaining domain. The request stays pending: run "
                "`fudws forget` again when they are back, or add --allow-missing."
            )

    def _combine(self, plan: Plan, step: events.Step, spool: Spool) -> Weights:
        start = self.weights(plan.model) if plan.job.half else self._sent[plan.model.hash]
        updates = (
            Update(silo, part.images, spool.get(silo, self._job_index(plan, silo)))
            for silo, part in step.silos.items()
        )
        if plan.combine:
            weights = plan.combine(start, updates)
        else:
            mean = average(((update.weights, update.images) for update in updates), like=start)
            weights = add(start, mean) if plan.job.half else mean
        if fault := fault_in(weights, like=start):
            raise FudwsError(
                f"The round was discarded: combining the replies gave {fault}. Change the "
                "settings or the method, and run the command again."
            )
        return weights

    def _commit(self, steps: Sequence[events.Round | events.Evaluated]) -> None:
        self.look_for_requests()
        for step in steps:
            self.workspace.record(step)
            log.info("%s", describe_step(self.history, step))
        self.workspace.finish_deletions()
