"""Claiming a task from a SuperLink or a SuperNode, which takes the secret that it was given."""

from collections.abc import Iterator
from contextlib import contextmanager

from flwr.app import Message
from flwr.common.constant import ErrorCode, SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest, AcquireTaskResponse, SendTaskHeartbeatRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.inflatable.inflatable_utils import ObjectPullError, ObjectPushError
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

CRASHED = ErrorCode.CLIENT_APP_CRASHED
CANNOT_LOAD = ErrorCode.LOAD_CLIENT_APP_EXCEPTION
NOT_APPROVED = ErrorCode.INVALID_FAB
TRANSFER_ERRORS = (ObjectPullError, ObjectPushError)


def claim_task(port: int, secret: str, ca: bytes | None, *kinds: TaskType) -> AcquireTaskResponse:
    signer = SuperExecAuthHttpInterceptor(
        master_secret=secret.encode(), protected_methods={"/flwr.proto.Runtime/AcquireTask"}
    )
    with RuntimeHttpClient.from_server_address(f"127.0.0.1:{port}", not ca, ca, [signer]) as api:
        return api.AcquireTask(AcquireTaskRequest(supported_task_types=kinds))


class NodeTask:
    """A message that a SuperNode has brought, with the bundle that is to answer it."""

    def __init__(self, api: RuntimeHttpClient) -> None:
        self._api = api
        self.message, self.context, _, bundle = pull_task_input(api)
        self.bundle = bundle.content

    def keep_alive(self) -> None:
        self._api.SendTaskHeartbeat(SendTaskHeartbeatRequest())

    def finish(self, reply: Message) -> None:
        push_message(self._api, reply, self.context)
        push_task_output(self._api, None, SubStatus.COMPLETED, "")


@contextmanager
def node_task(port: int, secret: str) -> Iterator[NodeTask]:
    # An agent's task is claimed too, as one that nobody answers blocks the SuperNode.
    claim = claim_task(port, secret, None, TaskType.CLIENT_APP, TaskType.AGENT_APP)
    token = [RuntimeTokenHttpInterceptor(claim.token)]
    with RuntimeHttpClient.from_server_address(f"127.0.0.1:{port}", True, None, token) as api:
        yield NodeTask(api)
