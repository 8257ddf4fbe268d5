"""Messages to the silos and their answers. What a silo says of itself is acted on at once."""

from collections.abc import Iterable, Mapping
from contextlib import closing

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from fudws_core.errors import FudwsError
from fudws_core.protocol import Instruction, Job, Reply
from fudws_core.settings import Settings
from fudws_core.weights import Weights
from server_app.rounds.instructions import instruction_for
from server_app.rounds.replies import Answer, Spool, read_answer
from server_app.rounds.roster import Roster
from server_app.workspace import Workspace, events
from server_app.workspace.contacts import NOT_APPROVED, note_contacts
from server_app.workspace.inventories import record_inventory
from server_app.workspace.requests import note_withdrawal, take_in
from server_app.workspace.restoring import take_up_lost_erasure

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

    def look_for_requests(self) -> None:
        if take_in(self.workspace):
            raise Interrupted

    def messages(
        self, kind: str, jobs: Mapping[str, list[Job]], arrays: Mapping[str, Mapping[str, Array]]
    ) -> list[Message]:
        """One for each of these silos that is online, with its arrays."""
        self._sent = []
        lifetime = self.settings.round_deadline if self.workspace.deployed else None
        for silo, node in self.roster.online().items():
            if silo in jobs:
                instruction = instruction_for(self.workspace, self.settings, silo, jobs[silo])
                models = dict(arrays.get(silo, {}))
                task = ConfigRecord({"json": instruction.model_dump_json()})
                content = RecordDict({"task": task, "models": ArrayRecord(models)})
                self._sent.append((Message(content, node, kind, ttl=lifetime), instruction))
        return [message for message, _ in self._sent]

    def answers(
        self, replies: Iterable[Message], sent: Mapping[str, Weights], spool: Spool
    ) -> dict[str, Answer]:
        """Of every silo that was sent a message, whether or not it replied."""
        silent = Answer(None, "did not answer before round-deadline")
        answers = {instruction.silo: silent for _, instruction in self._sent}
        for message in replies:
            asked = message.metadata.reply_to_message_id
            instruction = next(i for own, i in self._sent if own.metadata.message_id == asked)
            answer = answers[instruction.silo] = read_answer(message, instruction, sent, spool)
            if answer.reply:
                self._heed(instruction.silo, answer.reply)
        if self.workspace.deployed:
            heard = {
                s: a.problem for s, a in answers.items() if a.reply or a.problem == NOT_APPROVED
            }
            note_contacts(self.workspace, self.roster.grid.run.fab_hash, heard)
        self.look_for_requests()
        return answers

    def ask_around(self, wait: float = 0) -> list[str]:
        """Send no model: hear of withdrawals, and have old models deleted.

        Returns the silos that gave an account of their images.
        """
        silos = self.workspace.history.remaining
        self.roster.wait_for(silos, wait)
        messages = self.messages("query", {silo: [] for silo in silos}, {})
        replies = self.roster.exchange(messages, min(QUERY_DEADLINE, self.settings.round_deadline))
        with closing(Spool(self.workspace.folder)) as spool:
            answers = self.answers(replies, {}, spool)
        accounts = {silo: answer.reply for silo, answer in answers.items() if answer.reply}
        for silo, reply in accounts.items():
            if reply.refusal == "leavers-images":
                raise FudwsError(f"Silo '{silo}' {answers[silo].problem}.")
        return [silo for silo, reply in accounts.items() if reply.inventory]

    def _heed(self, silo: str, reply: Reply) -> None:
        workspace, history = self.workspace, self.workspace.history
        if reply.refusal == "withdrawn":
            note_withdrawal(workspace, silo)
        for notice in reply.notices:
            take_up_lost_erasure(workspace, notice)
        if reply.era == workspace.era and silo in history.unconfirmed:
            workspace.record(events.Confirmed(erasure=history.last_erasure, silo=silo))
        # After a failure, what the silo kept may be the cause.
        self.held.pop(silo, None)
        if reply.inventory and not reply.refusal:
            self.held[silo] = reply.inventory.models
        if reply.inventory:
            record_inventory(workspace, silo, reply.inventory)
