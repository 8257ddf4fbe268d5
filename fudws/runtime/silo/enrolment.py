"""Whether the coordinator knows this silo's key, found out without joining."""

import logging
import time
from multiprocessing.connection import Connection

from fudws.runtime.flower.supernode import ask_about_key
from fudws.runtime.silo.node import fork
from fudws.runtime.silo.route import Route
from fudws_core.keys import read_silo_key
from fudws_core.policy import SiloHome

log = logging.getLogger(__name__)
SHORTEST_PAUSE, LONGEST_PAUSE = 2, 30
# A coordinator that has just started knows no key for a moment.
REVOKED_AFTER_SECONDS = 10


def key_is_refused(home: SiloHome, route: Route) -> bool:
    """In a child, because gRPC's threads would not survive this process's later forks."""

    def ask(answers: Connection) -> None:
        answers.send(ask_about_key(read_silo_key(home), route.open_channel))

    process, answers = fork(ask)
    with answers:
        process.join()
        return process.exitcode == 0 and answers.recv() == "unknown"


def wait_until_enrolled(home: SiloHome, route: Route, stay: bool) -> bool:
    """False if a key that once worked has been revoked, unless the silo is to `stay` anyway."""
    since, was_enrolled, told = time.monotonic(), home.joined.exists(), False
    while key_is_refused(home, route):
        waited = time.monotonic() - since
        if not told and (not was_enrolled or waited > REVOKED_AFTER_SECONDS):
            told = True
            home.connected.unlink(missing_ok=True)
            if not was_enrolled:
                log.info("Waiting for the operator to enrol this silo's key, %s.", home.public_key)
            else:
                log.warning(
                    "The coordinator has revoked this silo's key, so it gets no more work and can "
                    "be stopped. If it has left, ask the operator for the erasure report. If not, "
                    "ask them to enrol its key again."
                )
                if not stay:
                    return False
        time.sleep(min(SHORTEST_PAUSE + waited / 20, LONGEST_PAUSE))
    return True
