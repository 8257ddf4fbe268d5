"""A SuperLink of our own, and runs on it. The client for its Control API is internal to Flower.

It runs no app itself. Whoever starts a run also runs its ServerApp, as a child that cannot outlive
them, so a killed command leaves nothing that holds the workspace.
"""

import hashlib
import os
import secrets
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

from fudws.runtime.outcome import CARRY_ON, run_failed, server_app_died
from fudws.runtime.processes import child, flower_environment, module_command, run_folder
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.protocol import Record

START_SECONDS = 120
POLL_SECONDS = 0.1
# There is one run at a time, so any that was left behind is among the latest.
LATEST_RUNS = 3
SECRET_HEADER = "x-fudws-secret"
LINK_STOPPED = f"The SuperLink has stopped. {CARRY_ON}"


class Access(Record):
    """What it takes to use a SuperLink."""

    port: int
    secret: str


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
        with run_folder() as scratch, self.log.open("wb") as log:
            # A file, as every user of the machine can read a command line.
            write_atomically(scratch / "secret", self.access.secret.encode(), durable=False)
            arguments = (run, self.access.port, scratch / "secret", self.ca)
            command = module_command("fudws.runtime.flower.launch", *arguments)
            environment = flower_environment(FLWR_HOME=str(scratch))
            with child(command, environment, log, scratch) as server_app:
                self._wait_for(run, tick, lambda: server_app.poll() is None)

    def _wait_for(
        self, run: int, tick: Callable[[], object], server_app_lives: Callable[[], bool]
    ) -> None:
        status = None
        try:
            while status is None or status.status != "finished":
                time.sleep(POLL_SECONDS)
                lived = server_app_lives()
                status = self.api.ListRuns(control.ListRunsRequest(run_id=run)).run_dict[run].status
                tick()
                if not lived and status.status != "finished":
                    raise server_app_died(self.log)
        except httpx.HTTPError:
            raise FudwsError(LINK_STOPPED) from None
        finally:
            if status is None or status.status != "finished":
                with suppress(httpx.HTTPError):
                    self.api.StopRun(control.StopRunRequest(run_id=run))
        if status.sub_status != "completed":
            raise run_failed(status.details or status.sub_status, self.log)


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
            access = Access(port=int(port_file.read_text()), secret=secret)
            link = Link(access, log, ca)
            wait_until(link.answers)
            yield link
