"""A SuperLink of our own, and runs on it. The client for its Control API is internal to Flower.

It runs no app itself. Whoever starts a run also runs its ServerApp, as a child that cannot outlive
them, so a killed command leaves nothing that holds the workspace.
"""

import hashlib
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx
from flwr.common.serde import user_config_to_proto
from flwr.proto import control_pb2 as control
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.control import ControlHttpClient

from fudws.runtime.processes import child, flower_environment, run_folder
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.hardware import cpu_allowance
from fudws_core.protocol import Record
from server_app.run_config import ERROR_MARK

START_SECONDS = 120
# Each poll costs the SuperLink milliseconds of a core that a simulated silo could use.
POLL_SECONDS = 0.4
# There is one run at a time, so any that was left behind is among the latest.
LATEST_RUNS = 3
SECRET_HEADER = "x-fudws-secret"
CARRY_ON = "Run the command again to carry on from the last finished round."
LINK_STOPPED = f"The SuperLink has stopped. {CARRY_ON}"


class Access(Record):
    """What it takes to use a SuperLink."""

    port: int
    secret: str


class Link:
    """The Control API of a SuperLink on this machine. ServerApps write their output to `log`."""

    def __init__(
        self, access: Access, log: Path, ca: Path | None = None, simulated_silos: int = 0
    ) -> None:
        def add_secret(call: Any, send: Callable[[Any], Any]) -> Any:
            call.request.headers[SECRET_HEADER] = access.secret
            return send(call)

        # The client would otherwise send loopback requests to a configured proxy.
        os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
        self.access, self.log, self.ca, self.simulated_silos = access, log, ca, simulated_silos
        self.api = ControlHttpClient.from_server_address(
            f"127.0.0.1:{access.port}",
            not ca,
            ca.read_bytes() if ca else None,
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
        if self.simulated_silos:
            workers = min(self.simulated_silos, cpu_allowance())
            simulation = request.override_federation_config
            simulation.num_supernodes = self.simulated_silos
            simulation.client_resources_num_cpus = cpu_allowance() // workers
            simulation.init_args_num_cpus = cpu_allowance() // workers * workers
        return self.api.StartRun(request).run_id

    def follow(self, run: int, tick: Callable[[], object] = lambda: None) -> None:
        """Carry the run out, and raise if it failed. If we stop first, so does the run."""
        with run_folder() as scratch, self.log.open("wb") as log:
            # A file, as every user of the machine can read a command line.
            write_atomically(scratch / "secret", self.access.secret.encode(), durable=False)
            kind = "simulation" if self.simulated_silos else "deployment"
            arguments = (run, self.access.port, scratch / "secret", kind, self.ca or "")
            command = [
                sys.executable,
                "-P",
                "-m",
                "fudws.runtime.flower.launch",
                *map(str, arguments),
            ]
            environment = flower_environment(
                FLWR_HOME=str(scratch),
                RAY_TMPDIR=str(scratch),
                # Ray's ports would otherwise run code for any user of the machine.
                RAY_AUTH_MODE="token",
                RAY_AUTH_TOKEN=secrets.token_hex(),
            )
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
                    raise FudwsError(f"The ServerApp has died. {self.log} says why. {CARRY_ON}")
        except httpx.HTTPError:
            raise FudwsError(LINK_STOPPED) from None
        finally:
            if status is None or status.status != "finished":
                with suppress(httpx.HTTPError):
                    self.api.StopRun(control.StopRunRequest(run_id=run))
        if status.sub_status != "completed":
            _, mark, message = status.details.partition(ERROR_MARK)
            raise FudwsError(
                message
                if mark
                else f"The Flower run ended as '{status.sub_status}': {status.details}\n{CARRY_ON}"
            )


@contextmanager
def own_superlink(
    arguments: Sequence[str], log: Path, ca: Path | None = None, simulated_silos: int = 0
) -> Iterator[Link]:
    """In memory, so that no weights reach its disk. Its own output goes beside `log`."""
    own_log, secret = log.with_name("superlink.log"), secrets.token_hex()
    with run_folder() as scratch, own_log.open("wb") as output:
        secret_file, port_file = scratch / "secret", scratch / "port"
        write_atomically(secret_file, secret.encode(), durable=False)
        # At INFO a long-lived SuperLink would log every call.
        environment = flower_environment(FLWR_HOME=str(scratch), FLWR_LOG_LEVEL="WARNING")
        command = [
            sys.executable,
            "-P",
            "-m",
            "fudws.runtime.flower.guard",
            str(secret_file),
            str(port_file),
        ]
        with child([*command, *arguments], environment, output, scratch) as process:

            def wait_until(ready: Callable[[], bool]) -> None:
                deadline = time.monotonic() + START_SECONDS
                while not ready():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise FudwsError(f"The SuperLink did not start. {own_log} says why.")
                    time.sleep(0.05)

            wait_until(port_file.exists)
            access = Access(port=int(port_file.read_text()), secret=secret)
            link = Link(access, log, ca, simulated_silos)
            wait_until(link.answers)
            yield link


@contextmanager
def simulation(silos: int, log: Path) -> Iterator[Link]:
    if not find_spec("ray"):
        raise ModuleNotFoundError(name="ray")
    with own_superlink(["--insecure", "--simulation"], log, simulated_silos=silos) as link:
        yield link
