"""One run's ServerApp, in this process: what Flower's `flwr-serverapp` does, less its imports."""

import pkgutil
import traceback
from pathlib import Path
from typing import Any

from flwr.common.config import get_fused_config_from_fab, get_project_config
from flwr.common.constant import SubStatus
from flwr.common.serde import context_from_proto, message_from_proto, run_from_proto
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest, PushTaskOutputRequest
from flwr.serverapp import ServerApp
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.superlink.grid import http_grid

from fudws.runtime.flower.bundle import bundle
from fudws.runtime.flower.enclosures import Receiver, announcement
from fudws.runtime.flower.installing import install_bundle
from fudws.runtime.flower.patches import replace, shorten_pull_backoff, wrap
from fudws.runtime.flower.superlink import Launch
from fudws.runtime.flower.tasks import act_as
from server_app.app import app as installed_app


def tune_grid() -> None:
    receiver = Receiver()

    def pull_messages(stock: Any, client: Any, request: Any) -> Any:
        response = stock(client, request)
        receiver.announced = [message_from_proto(message) for message in response.messages_list]
        return response

    shorten_pull_backoff()
    wrap(RuntimeHttpClient, "PullMessages", pull_messages)
    replace(http_grid, "pull_objects", receiver.pull_objects)
    replace(http_grid, "remove_content_from_message", announcement)


def claim_grid(launch: Launch) -> http_grid.HttpGrid:
    address, ca = f"127.0.0.1:{launch.access.port}", launch.ca.read_bytes()
    signer = SuperExecAuthHttpInterceptor(
        master_secret=launch.access.secret.encode(),
        protected_methods={"/flwr.proto.Runtime/AcquireTask"},
    )
    with RuntimeHttpClient.from_server_address(address, False, ca, [signer]) as api:
        claim = api.AcquireTask(AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP]))
    if claim.task.run_id != launch.run:
        raise RuntimeError("The run was stopped before its ServerApp started.")
    return http_grid.HttpGrid(address, root_certificates=ca, token=claim.token)


def server_app_of(run_bundle: bytes, scratch: Path) -> ServerApp:
    """The bundles differ if fudws was upgraded while `fudws serve` kept running."""
    if run_bundle == bundle():
        return installed_app
    project = get_project_config(install_bundle(run_bundle, scratch))
    return pkgutil.resolve_name(project["tool"]["flwr"]["app"]["components"]["serverapp"])


def run_server_app(launch: Launch, scratch: Path) -> None:
    grid = claim_grid(launch)
    api = grid._runtime_client
    HeartbeatSender(make_task_heartbeat_fn_http(api)).start()
    task = api.PullTaskInput(PullTaskInputRequest())
    context, run = context_from_proto(task.context), run_from_proto(task.run)
    act_as(context, task.task_id)
    grid.set_run(run)
    outcome = PushTaskOutputRequest(sub_status=SubStatus.COMPLETED)
    try:
        context.run_config = get_fused_config_from_fab(task.fab.content, run)
        server_app_of(task.fab.content, scratch)(grid, context)
    except Exception as error:
        traceback.print_exc()
        details = (str(error) or repr(error)).encode(errors="replace").decode()
        outcome = PushTaskOutputRequest(sub_status=SubStatus.FAILED, details=details)
    api.PushTaskOutput(outcome)
