"""A SuperLink of our own, and runs on it. The client for its Control API is internal to Flower.

It runs no app itself. Whoever starts a run has the launcher beside it fork the ServerApp.
"""

import hashlib
import os
import secrets
import select
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx
from flwr.common.serde import user_config_to_proto
from flwr.proto import control_pb2 as control
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.control import ControlHttpClient

from fudws.runtime.outcome import CARRY_ON, TICK_SECONDS, run_failed, server_app_died
from fudws.runtime.processes import (
    child,
    flower_environment,
    module_command,
    own_import_folders,
    run_folder,
)
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.protocol import Record

START_SECONDS = 120
POLL_SECONDS = 1
# There is one run at a time, so any that was left behind is among the latest.
LATEST_RUNS = 3
SECRET_HEADER = "x-fudws-secret"
LINK_STOPPED = f"The SuperLink has stopped. {CARRY_ON}"


class Access(Record):
    """What it takes to use a SuperLink."""

    port: int
    launcher_port: int
    secret: str


class Launch(Record):
    """A request for a run's ServerApp."""

    run: int
    access: Access
    ca: Path
    log: Path
    import_from: list[str]


class Link:
    """The Control API of a SuperLink on this machine. ServerApps write their output to `log`."""

    def __init__(self, access: Access, log: Path, ca: Path) -> None:
        def add_secret(call: Any, send: Callable[[Any], Any]) -> Any:
            call.request.headers[SECRET_HEADER] = access.secret
            return send(call)

        # The client would otherwise send loopback requests to a configured proxy.
        os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
        self.access, self.log, self.ca = access, log, ca
        self.api = ControlHttpClient.from_server_address(
            f"127.0.0.1:{access.port}",
            False,
            ca.read_bytes(),
            [SimpleNamespace(intercept=add_secret)],
        )

    def answers(self) -> bool:
        with suppress(httpx.HTTPError):
            self.api.ListRuns(control.ListRunsRequest(limit=1))
            return True
        return False

    def online(self) -> dict[str, str]:
        """The key of each node that is connected -> when it connected."""
        nodes = self.api.ListNodes(control.ListNodesRequest()).nodes_info
        return {n.public_key.decode(): n.last_activated_at for n in nodes if n.status == "online"}

    def allow_only(self, keys: set[bytes]) -> None:
        nodes = self.api.ListNodes(control.ListNodesRequest()).nodes_info
        registered = {n.public_key: n.node_id for n in nodes if n.status != "unregistered"}
        for key in registered.keys() - keys:
            self.api.UnregisterNode(control.UnregisterNodeRequest(node_id=registered[key]))
        for key in keys - registered.keys():
            self.api.RegisterNode(control.RegisterNodeRequest(public_key=key))

    def stop_runs(self) -> None:
        """Listing a finished run is also what makes the SuperLink drop its models."""
        for run in self.api.ListRuns(control.ListRunsRequest(limit=LATEST_RUNS)).run_dict.values():
            if run.status.status != "finished":
                self.api.StopRun(control.StopRunRequest(run_id=run.run_id))

    def start(self, bundle: bytes, config: Mapping[str, Any]) -> int:
        request = control.StartRunRequest(
            fab=Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle),
            override_config=user_config_to_proto(dict(config)),
        )
        return self.api.StartRun(request).run_id

    def follow(self, run: int, tick: Callable[[], object] = lambda: None) -> None:
        """Carry the run out, and raise if it failed. If we stop first, so does the run."""
        try:
            with self._server_app(run) as connection:
                checked = time.monotonic()
                while not select.select([connection], [], [], TICK_SECONDS)[0]:
                    tick()
                    # A ServerApp would wait for ever for a SuperLink that has stopped.
                    if time.monotonic() > checked + POLL_SECONDS:
                        self._status(run)
                        checked = time.monotonic()
            status = self._status(run)
        except httpx.HTTPError:
            raise FudwsError(LINK_STOPPED) from None
        except BaseException:
            self._stop(run)
            raise
        if status.status != "finished":
            self._stop(run)
            raise server_app_died(self.log)
        tick()
        if status.sub_status != "completed":
            raise run_failed(status.details or status.sub_status, self.log)

    @contextmanager
    def _server_app(self, run: int) -> Iterator[socket.socket]:
        """The connection closes when the ServerApp ends, and the other way round."""
        self.log.write_bytes(b"")
        launch = Launch(
            run=run, access=self.access, ca=self.ca, log=self.log, import_from=own_import_folders()
        )
        try:
            connection = socket.create_connection(("127.0.0.1", self.access.launcher_port))
        except ConnectionError:
            raise FudwsError(LINK_STOPPED) from None
        with connection:
            connection.sendall(f"{self.access.secret}{launch.model_dump_json()}\n".encode())
            try:
                yield connection
            finally:
                # Once it has gone, so has its lock on the workspace.
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                    connection.recv(1)

    def _status(self, run: int) -> Any:
        return self.api.ListRuns(control.ListRunsRequest(run_id=run)).run_dict[run].status

    def _stop(self, run: int) -> None:
        with suppress(httpx.HTTPError):
            self.api.StopRun(control.StopRunRequest(run_id=run))


@contextmanager
def own_superlink(arguments: Sequence[str], log: Path, ca: Path) -> Iterator[Link]:
    """In memory, so that no weights reach its disk. Its own output goes beside `log`."""
    own_log, secret = log.with_name("superlink.log"), secrets.token_hex()
    with run_folder() as scratch, own_log.open("wb") as output:
        secret_file, port_file = scratch / "secret", scratch / "port"
        write_atomically(secret_file, secret.encode(), durable=False)
        # At INFO a long-lived SuperLink would log every call.
        environment = flower_environment(FLWR_HOME=str(scratch), FLWR_LOG_LEVEL="WARNING")
        command = module_command("fudws.runtime.flower.guard", secret_file, port_file, *arguments)
        with child(command, environment, output, scratch) as process:

            def wait_until(ready: Callable[[], bool]) -> None:
                deadline = time.monotonic() + START_SECONDS
                while not ready():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise FudwsError(f"The SuperLink did not start. {own_log} says why.")
                    time.sleep(0.05)

            wait_until(port_file.exists)
            port, launcher_port = map(int, port_file.read_text().split())
            access = Access(port=port, launcher_port=launcher_port, secret=secret)
            link = Link(access, log, ca)
            wait_until(link.answers)
            yield link
