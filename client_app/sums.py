"""A silo's part in secure sums: its policy, and its secrets from one step to the next."""

import hashlib
import zlib
from collections.abc import Mapping
from pathlib import Path

from client_app.jobs import Trained
from fudws_core.files import delete, write_atomically
from fudws_core.keys import read_silo_key
from fudws_core.policy import SiloHome
from fudws_core.protocol import Instruction
from fudws_core.records import Record
from fudws_core.sums import contributor
from fudws_core.sums.contributor import KeySecrets, Objection, Session
from fudws_core.sums.fixed_point import FixedPoint, change_in, magnitudes_of
from fudws_core.sums.messages import Confirm, Mask, RoundKeys, ShareKeys, SumReply, Unmask
from fudws_core.sums.primitives import digest
from fudws_core.weights import fault_in, pack, unpack

REMEMBERED_ROUNDS = 100


class InProgress(Record):
    session: Session
    weight: float
    # Of the change that is held back.
    checksum: int


class Opened(Record):
    """Round -> who was in its sum, for the latest that this silo has helped to open."""

    rounds: dict[str, list[str]] = {}


def check_policy(home: SiloHome, task: Instruction) -> None:
    returns_weights = any(job.action == "train" for job in task.jobs)
    if returns_weights and task.sum_step is None and home.policy.needs_secure_sums:
        raise Objection("its policy requires secure sums, and this round has none")


def work_digest(task: Instruction, blobs: Mapping[str, bytes]) -> str:
    """The masks depend on it, so a coordinator that gives one silo other work gets no sum."""
    job = task.jobs[0]
    models = {
        role: job.parcel.hash
        if job.parcel and role == job.parcel_role
        else hashlib.sha256(blobs[key]).hexdigest()
        for role, key in job.models.items()
    }
    alike = job.model_dump(exclude={"parcel", "local"})
    return digest(models, alike, task.settings.model_dump(), task.blueprint.model_dump())


class SiloSums:
    def __init__(self, home: SiloHome) -> None:
        self.home = home
        self.keys_file, self.opened_file = home.sums / "keys.json", home.sums / "opened.json"
        self.session_file, self.change_file = home.sums / "session.json", home.held_change

    def abandon(self) -> None:
        for file in (self.session_file, self.change_file):
            delete(file)

    def advertise(self, task: Instruction) -> RoundKeys:
        identity, least = read_silo_key(self.home), self.home.policy.least_contributors
        own = contributor.advertise(identity, task.silo, task.origin, least)
        save(self.keys_file, own)
        return own.keys

    def check_peers(self, task: Instruction, order: ShareKeys) -> KeySecrets:
        """Before the job, which may take long."""
        if [job.action for job in task.jobs] != ["train"]:
            raise Objection("a secure sum is of one training job")
        if not self.keys_file.exists():
            raise Objection("it has no round keys")
        own, policy = KeySecrets.model_validate_json(self.keys_file.read_bytes()), self.home.policy
        if own.keys.least_contributors != policy.least_contributors:
            raise Objection("its policy has changed since it made its round keys")
        identity = read_silo_key(self.home)
        contributor.check_peers(own, identity, order, task.origin, policy.pinned_peers)
        return own

    def hold_back(
        self,
        task: Instruction,
        blobs: Mapping[str, bytes],
        own: KeySecrets,
        order: ShareKeys,
        trained: Trained,
        weight: float,
    ) -> SumReply:
        # The coordinator can no longer see this in a single reply.
        if fault := fault_in(trained.reply, like=trained.reply):
            raise Objection(f"its training gave {fault}")
        change = change_in(trained.reply, trained.start, task.jobs[0])
        session, sealed = contributor.deal_shares(own, order, work_digest(task, blobs))
        delete(self.keys_file)
        # A checksum is quicker than waiting for the disk.
        write_atomically(self.change_file, blob := pack(change), durable=False)
        state = InProgress(session=session, weight=weight, checksum=zlib.crc32(blob))
        save(self.session_file, state)
        return SumReply(sealed=sealed, magnitudes=magnitudes_of(change))

    def follow(self, order: Mask | Confirm | Unmask) -> tuple[SumReply, dict[str, bytes]]:
        """The new state is on disk before the reply leaves, so no crash lets a step be repeated."""
        if not self.session_file.exists():
            raise Objection("it is in no sum, or has finished this one")
        state = InProgress.model_validate_json(self.session_file.read_bytes())
        if isinstance(order, Unmask):
            shares = contributor.unmask(state.session, order)
            self._remember(state.session.order.round, order.survivors)
            self.abandon()
            return SumReply(shares=shares), {}
        if isinstance(order, Confirm):
            identity = read_silo_key(self.home)
            session, signature = contributor.confirm(state.session, order, identity)
            self._check_repeat(session.order.round, order.survivors)
            reply, arrays = SumReply(signature=signature), {}
        else:
            session = contributor.take_shares(state.session, order)
            self._check_repeat(session.order.round, sorted(session.shares))
            reply = SumReply(context=session.context)
            arrays = {"0": self._masked(session, order, state)}
        save(self.session_file, state.model_copy(update={"session": session}))
        delete(self.change_file)
        return reply, arrays

    def _masked(self, session: Session, order: Mask, state: InProgress) -> bytes:
        if zlib.crc32(blob := self.change_file.read_bytes()) != state.checksum:
            raise Objection("its change was damaged on its disk")
        change = unpack(blob)
        fixed_point = FixedPoint(change, order.scale)
        codes = fixed_point.encode(change, state.weight)
        for mask, sign in contributor.masks(session, fixed_point.size):
            fixed_point.add(codes, mask, sign)
        return bytes(codes)

    def opened(self) -> dict[str, list[str]]:
        file = self.opened_file
        return Opened.model_validate_json(file.read_bytes()).rounds if file.exists() else {}

    def _check_repeat(self, round_name: str, silos: list[str]) -> None:
        if self.opened().get(round_name, silos) != silos:
            raise Objection("this round was opened before, with other silos in it")

    def _remember(self, round_name: str, silos: list[str]) -> None:
        rounds = [*self.opened().items(), (round_name, silos)]
        save(self.opened_file, Opened(rounds=dict(rounds[-REMEMBERED_ROUNDS:])))


def save(file: Path, record: Record) -> None:
    write_atomically(file, record.model_dump_json().encode())
