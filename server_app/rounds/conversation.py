"""Messages to the silos and their answers. What a silo says of itself is acted on at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from fudws_core.errors import FudwsError
from fudws_core.protocol import Instruction, Job, Reply
from fudws_core.settings import Settings
from fudws_core.sums.contributor import are_signed
from fudws_core.sums.messages import Mask, RoundKeys, SumStep
from fudws_core.weights import Weights
from server_app.rounds.instructions import instruction_for
from server_app.rounds.replies import MALFORMED, Answer, Spool, read_answer
from server_app.rounds.roster import Roster
from server_app.workspace import Workspace, events
from server_app.workspace.contacts import NOT_APPROVED, note_contacts
from server_app.workspace.inventories import record_inventory
from server_app.workspace.requests import note_withdrawal, take_in
from server_app.workspace.restoring import take_up_lost_erasure
from server_app.workspace.secure_sums import has_secure_sums

QUERY_DEADLINE = 60.0


class Interrupted(Exception):
    """A request to forget has arrived, and the round in flight is discarded."""


class Conversation:
    def __init__(self, grid: Grid, workspace: Workspace, settings: Settings) -> None:
        self.workspace, self.settings = workspace, settings
        self.roster = Roster(grid, workspace, settings.connect_wait, self.look_for_requests)
        self._sent: list[tuple[Message, Instruction]] = []
        # Silo -> the hashes of the parcels that it has kept.
        self.held: dict[str, list[str]] = {}
        self._round_keys: dict[str, RoundKeys] = {}
        # Silo -> round -> who was in its sum, if that silo has helped to open it.
        self.opened: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self.has_secure_sums = has_secure_sums(workspace.history, settings)

    def look_for_requests(self) -> None:
        if take_in(self.workspace):
            raise Interrupted

    def messages(
        self,
        kind: str,
        jobs: Mapping[str, list[Job]],
        arrays: Mapping[str, Mapping[str, Array]],
        sum_steps: Mapping[str, SumStep] | None = None,
        wants_keys: bool = False,
    ) -> list[Message]:
        """One for each of these silos that is online, with its arrays."""
        self._sent = []
        lifetime = self.settings.round_deadline if self.workspace.deployed else None
        for silo, node in self.roster.online().items():
            if silo in jobs:
                secure = {"sum_step": (sum_steps or {}).get(silo), "wants_keys": wants_keys}
                instruction = instruction_for(self.workspace, self.settings, silo, jobs[silo])
                instruction = instruction.model_copy(update=secure)
                models = dict(arrays.get(silo, {}))
                task = ConfigRecord({"json": instruction.model_dump_json()})
                content = RecordDict({"task": task, "models": ArrayRecord(models)})
                self._sent.append((Message(content, node, kind, ttl=lifetime), instruction))
        return [message for message, _ in self._sent]

    def answers(
        self, replies: Iterable[Message], sent: Mapping[str, Weights], spool: Spool
    ) -> dict[str, Answer]:
        """Of every silo that was sent a message, whether or not it replied."""
        answers = dict(self._each_answer(replies, sent, spool))
        if self.workspace.deployed:
            heard = {
                s: a.problem for s, a in answers.items() if a.reply or a.problem == NOT_APPROVED
            }
            note_contacts(self.workspace, self.roster.grid.run.fab_hash, heard)
        return answers

    def ask_around(self, wait: float = 0) -> list[str]:
        """Send no model: hear of withdrawals, and have old models deleted.

        Returns the silos that gave an account of their images.
        """
        silos = self.workspace.history.remaining
        self.roster.wait_for(silos, wait)
        # An erasure has silos delete their keys, and their record of sums.
        self._round_keys.clear()
        self.opened.clear()
        answers = self._query(silos, min(QUERY_DEADLINE, self.settings.round_deadline))
        accounts = {silo: answer.reply for silo, answer in answers.items() if answer.reply}
        for silo, reply in accounts.items():
            if reply.refusal == "leavers-images":
                raise FudwsError(f"Silo '{silo}' {answers[silo].problem}.")
        return [silo for silo, reply in accounts.items() if reply.inventory]

    def take_round_keys(self, silos: Sequence[str]) -> tuple[dict[str, RoundKeys], dict[str, str]]:
        """And why the other silos have none. Most have sent theirs with an earlier reply."""
        online = self.roster.online().keys() & silos
        lacking = sorted(online - self._round_keys.keys())
        # A new silo may still be reading its images, so it has as long as for a job.
        answers = self._query(lacking, self.settings.round_deadline) if lacking else {}
        keys = {silo: self._round_keys.pop(silo) for silo in sorted(online & {*self._round_keys})}
        reasons = {silo: answer.problem or MALFORMED for silo, answer in answers.items()}
        return keys, {s: reasons.get(s, "is offline") for s in sorted(silos) if s not in keys}

    def ask_for_sum(self, steps: Mapping[str, SumStep]) -> Iterator[tuple[str, Answer]]:
        """A step that follows the job. Answers come one at a time, as some are large."""
        messages = self.messages("query", {silo: [] for silo in steps}, {}, steps)
        for silo in steps.keys() - {instruction.silo for _, instruction in self._sent}:
            yield silo, Answer(None, "is offline")
        seconds = self.settings.round_deadline
        if not any(isinstance(step, Mask) for step in steps.values()):
            seconds = min(seconds, QUERY_DEADLINE)
        with closing(Spool(self.workspace.folder)) as spool:
            yield from self._each_answer(self.roster.exchange(messages, seconds), {}, spool)

    def _query(self, silos: Sequence[str], seconds: float) -> dict[str, Answer]:
        jobs: dict[str, list[Job]] = {silo: [] for silo in silos}
        messages = self.messages("query", jobs, {}, wants_keys=self.has_secure_sums)
        replies = self.roster.exchange(messages, seconds)
        with closing(Spool(self.workspace.folder)) as spool:
            return self.answers(replies, {}, spool)

    def _each_answer(
        self, replies: Iterable[Message], sent: Mapping[str, Weights], spool: Spool
    ) -> Iterator[tuple[str, Answer]]:
        silent = {instruction.silo for _, instruction in self._sent}
        for message in replies:
            asked = message.metadata.reply_to_message_id
            instruction = next(i for own, i in self._sent if own.metadata.message_id == asked)
            silent.remove(instruction.silo)
            answer = read_answer(message, instruction, sent, spool)
            if answer.reply:
                self._heed(instruction.silo, answer.reply)
            yield instruction.silo, answer
        for silo in silent:
            yield silo, Answer(None, "did not answer before round-deadline")
        self.look_for_requests()

    def _heed(self, silo: str, reply: Reply) -> None:
        workspace, history = self.workspace, self.workspace.history
        if reply.refusal == "withdrawn":
            note_withdrawal(workspace, silo)
        for notice in reply.notices:
            take_up_lost_erasure(workspace, notice)
        if reply.era == workspace.era and silo in history.unconfirmed:
            workspace.record(events.Confirmed(erasure=history.last_erasure, silo=silo))
        # After a failure, what the silo kept may be the cause.
        if reply.refusal:
            self.held.pop(silo, None)
        if reply.inventory and not reply.refusal:
            self.held[silo] = reply.inventory.models
        # One silo's bad keys would have all the others refuse the round.
        keys, identity = reply.keys, history.silos[silo].public_key
        if (
            keys
            and identity
            and keys.silo == silo
            and are_signed(keys, identity, history.origin.hash)
        ):
            self._round_keys[silo] = keys
        self.opened[silo].update(reply.opened)
        if reply.inventory:
            record_inventory(workspace, silo, reply.inventory)
