"""A SuperLink of our own, and runs on it. The client for its Control API is internal to Flower."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from fudws_cli.processes import child, flower_environment, free_port
from fudws_core.errors import FudwsError
from fudws_core.files import delete
from fudws_core.hardware import cpu_allowance
from server_app.run_config import ERROR_MARK

START_SECONDS = 120
# Each poll costs the SuperLink milliseconds of a core that a simulated silo could use.
POLL_SECONDS = 0.4
CARRY_ON = "Run the command again to carry on from the last finished round."
LINK_STOPPED = f"The SuperLink has stopped. {CARRY_ON}"


class Link:
    """The Control API of a SuperLink on this machine."""

    def __init__(self, port: int, ca: bytes | None = None, simulated_silos: int = 0) -> None:
        from flwr.supercore.control import ControlHttpClient

        # The client would otherwise send loopback requests to a configured proxy.
        os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
        self.port, self.simulated_silos = port, simulated_silos
        self.api = ControlHttpClient.from_server_address(f"127.0.0.1:{port}", not ca, ca, [])

    def answers(self) -> bool:
        import httpx
        from flwr.proto.control_pb2 import ListRunsRequest

        with suppress(httpx.TransportError):
            self.api.ListRuns(ListRunsRequest(limit=1))
            return True
        return False

    def start(self, bundle: bytes, config: Mapping[str, Any]) -> int:
        from flwr.common.serde import user_config_to_proto
        from flwr.proto.control_pb2 import StartRunRequest
        from flwr.proto.fab_pb2 import Fab

        request = StartRunRequest(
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
        """Wait for the run's end, and raise if it failed. If we stop first, so does the run."""
        self.wait_for(run, tick, server_app_lives=lambda: True)

    def wait_for(
        self, run: int, tick: Callable[[], object], server_app_lives: Callable[[], bool]
    ) -> None:
        import httpx
        from flwr.proto.control_pb2 import ListRunsRequest, StopRunRequest

        status = None
        try:
            while status is None or status.status != "finished":
                time.sleep(POLL_SECONDS)
                lived = server_app_lives()
                status = self.api.ListRuns(ListRunsRequest(run_id=run)).run_dict[run].status
                tick()
                if not lived and status.status != "finished":
                    raise FudwsError(f"The ServerApp has died; see its log. {CARRY_ON}")
        except httpx.HTTPError:
            raise FudwsError(LINK_STOPPED) from None
        finally:
            if status is None or status.status != "finished":
                with suppress(httpx.HTTPError):
                    self.api.StopRun(StopRunRequest(run_id=run))
        if status.sub_status != "completed":
            _, mark, message = status.details.partition(ERROR_MARK)
            raise FudwsError(
                message
                if mark
                else f"The Flower run ended as '{status.sub_status}': {status.details}\n{CARRY_ON}"
            )


@contextmanager
def own_superlink(
    arguments: Sequence[str], log: IO[bytes], ca: bytes | None = None, simulated_silos: int = 0
) -> Iterator[Link]:
    """In memory, so that no weights reach its disk, and with the Control API on loopback only."""
    port = free_port()
    # Ray's socket paths must be short.
    scratch = tempfile.mkdtemp(prefix="fudws-", dir="/tmp")
    environment = flower_environment(
        FLWR_HOME=scratch,
        RAY_TMPDIR=scratch,
        FLWR_SUPEREXEC_TASK_POLL_INTERVAL=str(POLL_SECONDS),
        # At INFO a long-lived SuperLink would log every call.
        FLWR_LOG_LEVEL="INFO" if simulated_silos else "WARNING",
        no_proxy="127.0.0.1,localhost",
    )
    command = ["flower-superlink", "--host", "127.0.0.1", "--port", str(port), *arguments]
    try:
        with child(command, environment, log, scratch) as process:
            link, deadline = Link(port, ca, simulated_silos), time.monotonic() + START_SECONDS
            while not link.answers():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise FudwsError(f"The SuperLink did not start. {log.name} says why.")
                time.sleep(0.05)
            yield link
    finally:
        delete(Path(scratch))


@contextmanager
def simulation(silos: int, log_file: Path) -> Iterator[Link]:
    if not find_spec("ray"):
        raise ModuleNotFoundError(name="ray")
    arguments = ["--insecure", "--simulation"]
    with log_file.open("wb") as log, own_superlink(arguments, log, simulated_silos=silos) as link:
        yield link
