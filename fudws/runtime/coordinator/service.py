"""The long-running coordinator: keeps a SuperLink up, and asks the silos how things stand."""

import logging
import math
import time
from contextlib import ExitStack, suppress
from typing import NoReturn

import httpx

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.coordinator.fleet import Fleet, own_fleet
from fudws.runtime.coordinator.running import Launch, access_file, carry_out, serving, turn
from fudws.runtime.flower.bundle import bundle_hash
from fudws.runtime.monitoring.last_run import note_run
from fudws.runtime.monitoring.monitor import start_monitor
from fudws_core.errors import FudwsError, explain
from fudws_core.files import delete, write_atomically
from server_app.workspace import Busy, Workspace, is_held
from server_app.workspace.contacts import read_contacts
from server_app.workspace.requests import unfinished

log = logging.getLogger(__name__)
TICK_SECONDS = 1
# A silo with a problem is asked more often, so that `silo list` soon shows its cure.
TROUBLE_SECONDS = 30


class GiveWay(Exception):
    """An operator's command wants the workspace, and will ask the silos itself."""


class Service:
    def __init__(self, workspace: Workspace, contact_every: float) -> None:
        self.workspace, self.contact_every = workspace, contact_every
        self.certificates = Certificates(workspace.folder)
        self.last_contact = -math.inf
        # Connections and the latest erasure, as they were at the last contact.
        self.asked: set[tuple[tuple[str, str], int]] = set()
        self.announced: set[str] = set()
        self.complaint = ""

    def run(self) -> NoReturn:
        if is_held(serving(self.workspace, 2)):
            raise FudwsError(
                f"`fudws serve` is running on {self.workspace.folder} already. Stop that one first."
            )
        with serving(self.workspace, 2):
            note_run(self.workspace, "serve", "contact")
            start_monitor(Workspace(self.workspace.folder))
            while True:
                self.run_superlink()

    def run_superlink(self) -> None:
        """Until it dies, or must take up a new certificate."""
        workspace = self.workspace
        delete(access_file(workspace))
        if is_held(turn(workspace, 0)):
            log.info("Waiting for the command that is running to end.")
        with ExitStack() as stack:
            with turn(workspace, patience=-1):
                fleet = stack.enter_context(own_fleet(workspace))
                stack.callback(delete, access_file(workspace))
                write_atomically(access_file(workspace), fleet.access.model_dump_json().encode())
                self.started_with = self.configuration()
            log.info("Listening on %s. App bundle: %s", self.started_with[0].bound, bundle_hash())
            while True:
                with suppress(Busy), turn(workspace, 0):
                    if not self.tick(fleet):
                        # Within the turn, so that no command starts on it meanwhile.
                        return stack.close()
                time.sleep(TICK_SECONDS)

    def configuration(self) -> tuple[Deployment, bytes]:
        deployment = Deployment.of(self.workspace)
        self.certificates.renew_if_due(deployment.dialled)
        return deployment, self.certificates.server.read_bytes()

    def tick(self, fleet: Fleet) -> bool:
        """Returns whether this SuperLink is to stay."""
        try:
            fleet.tidy()
            self.give_way()
            if self.configuration() != self.started_with:
                log.info("Restarting the SuperLink with its new certificate or address.")
                return False
            is_put_right = self.contact_if_due(fleet)
            fleet.revoke_leavers()
            self.announce_requests()
            if is_put_right:
                self.clear_complaint()
        except GiveWay:
            pass
        except httpx.HTTPError:
            log.warning("The SuperLink has stopped. Starting another.")
            return False
        except (FudwsError, OSError) as error:
            # A full disk or a mistyped setting can be put right while the silos stay connected.
            if explain(error) != self.complaint:
                self.complaint = explain(error)
                log.error("Cannot ask the silos about withdrawals: %s", self.complaint)
                note_run(self.workspace, "serve", "contact", self.complaint)
        return True

    def clear_complaint(self) -> None:
        if self.complaint:
            self.complaint = ""
            log.info("That is put right.")
            note_run(self.workspace, "serve", "contact")

    def give_way(self) -> None:
        if is_held(self.workspace.commanding(0)):
            raise GiveWay

    def contact_if_due(self, fleet: Fleet) -> bool:
        """Regularly, and at once when a silo returns or an erasure awaits confirmation.

        Returns whether every connected silo has just been asked.
        """
        history = self.workspace.history
        connected = fleet.online()
        online = {(connection, history.last_erasure) for connection in connected.items()}
        trouble = any(
            contact.problem and contact.key in connected and silo in history.remaining
            for silo, contact in read_contacts(self.workspace).items()
        )
        every = min(self.contact_every, TROUBLE_SECONDS if trouble else math.inf)
        overdue = time.monotonic() - self.last_contact > every
        self.asked &= online
        if online and (overdue or online - self.asked):
            before = self.asked, self.last_contact
            self.asked, self.last_contact = online, time.monotonic()
            folder = self.workspace.folder
            launch = Launch(
                access=fleet.access,
                workspace=folder,
                run_config={"operation": "contact", "workspace": str(folder)},
                log=folder / "contact.log",
            )
            try:
                carry_out(launch, self.give_way)
            except GiveWay:
                self.asked, self.last_contact = before
                raise
            return True
        return not online

    def announce_requests(self) -> None:
        for request in unfinished(self.workspace):
            if request.id not in self.announced and request.source != "operator":
                self.announced.add(request.id)
                log.error(
                    "NOT yet forgotten: %s. Do that with `fudws forget WORKSPACE`.",
                    ", ".join(request.names) or "removed images",
                )
