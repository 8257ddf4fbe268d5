"""A silo's side of the Fleet API."""

import sys
from collections.abc import Callable
from typing import Any, Literal

import grpc
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.client.grpc_rere_client.node_auth_client_interceptor import NodeAuthClientInterceptor
from flwr.proto.fleet_pb2 import ActivateNodeRequest
from flwr.proto.fleet_pb2_grpc import FleetStub
from flwr.supercore.error import ApiErrorCode, FlowerError
from flwr.supernode.cli.flower_supernode import flower_supernode
from uvicorn.config import LOGGING_CONFIG

TIMEOUT = 15
KeyStatus = Literal["enrolled", "unknown", "wrong clock", "no answer"]


def run_supernode(*arguments: str) -> None:
    # Its web server would replace our log handler with one that gives no times.
    LOGGING_CONFIG["loggers"].clear()
    sys.argv = ["flower-supernode", *arguments]
    flower_supernode()


def ask_about_key(
    key: EllipticCurvePrivateKey, open_channel: Callable[[Any], grpc.Channel]
) -> KeyStatus:
    """Ask to join with no heartbeat. That is always refused, and the reason is the answer."""
    signer, details = NodeAuthClientInterceptor(key, key.public_key()), None
    request = ActivateNodeRequest(public_key=signer.public_key_bytes)
    with open_channel([signer]) as channel:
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
