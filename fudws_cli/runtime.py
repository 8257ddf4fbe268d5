"""Claiming a task from a SuperLink or a SuperNode, which takes the secret that it was given."""

from flwr.proto.runtime_pb2 import AcquireTaskRequest, AcquireTaskResponse
from flwr.supercore.constant import TaskType
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient


def claim_task(port: int, secret: str, ca: bytes | None, *kinds: TaskType) -> AcquireTaskResponse:
    signer = SuperExecAuthHttpInterceptor(
        master_secret=secret.encode(), protected_methods={"/flwr.proto.Runtime/AcquireTask"}
    )
    with RuntimeHttpClient.from_server_address(f"127.0.0.1:{port}", not ca, ca, [signer]) as api:
        return api.AcquireTask(AcquireTaskRequest(supported_task_types=kinds))
