"""Whether the coordinator knows this silo's key, found out without joining."""

import time
from multiprocessing.connection import Connection
from typing import Literal

import grpc
from flwr.client.grpc_rere_client.node_auth_client_interceptor import NodeAuthClientInterceptor
from flwr.proto.fleet_pb2 import ActivateNodeRequest
from flwr.proto.fleet_pb2_grpc import FleetStub
from flwr.supercore.error import ApiErrorCode, FlowerError

from fudws_cli.keys import read_silo_key
from fudws_cli.silo.node import fork
from fudws_cli.silo.route import Route
from fudws_cli.terminal import say
from fudws_core.policy import SiloHome

TIMEOUT = 15
SHORTEST_PAUSE, LONGEST_PAUSE = 2, 30
# A coordinator that has just started knows no key for a moment.
REVOKED_AFTER_SECONDS = 10

KeyStatus = Literal["enrolled", "unknown", "wrong clock", "no answer"]


def ask_about_key(home: SiloHome, route: Route) -> KeyStatus:
    """Ask to join with no heartbeat. That is always refused, and the reason is the answer."""
    key, details = read_silo_key(home), None
    signer = NodeAuthClientInterceptor(key, key.public_key())
    request = ActivateNodeRequest(public_key=signer.public_key_bytes)
    with route.open_channel([signer]) as channel:
        try:
            FleetStub(channel).ActivateNode(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            details = error.details()
    if details == "Invalid timestamp":
        return "wrong clock"
    if (refusal := FlowerError.from_json(details)) is None:
        return "no answer"
    known = refusal.code == ApiErrorCode.FLEET_INVALID_HEARTBEAT_INTERVAL
    return "enrolled" if known else "unknown"


def key_is_refused(home: SiloHome, route: Route) -> bool:
    """In a child, because gRPC's threads would not survive this process's later forks."""

    def ask(answers: Connection) -> None:
        answers.send(ask_about_key(home, route))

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
                say(f"Waiting for the operator to enrol this silo's key, {home.public_key}.")
            else:
                say(
                    "The coordinator has revoked this silo's key, so it gets no more work and can "
                    "be stopped. If it has left, ask the operator for the erasure report. If not, "
                    "ask them to enrol its key again.",
                    "yellow",
                )
                if not stay:
                    return False
        time.sleep(min(SHORTEST_PAUSE + waited / 20, LONGEST_PAUSE))
    return True
