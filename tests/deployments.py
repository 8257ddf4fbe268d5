"""A deployed federation on loopback, without Docker: real processes, TLS and keys.

with deployed(folder, {"north": folder / "north.npz", ...}, CLASSES) as federation:
    fudws("train", federation.folder)
"""

import json
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from federations import FUDWS
from flwr.proto.control_pb2 import ListRunsRequest
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.runtime import RuntimeHttpClient

from fudws.cli.coordinator import add
from fudws.cli.silo import approve, keygen
from fudws.runtime.coordinator.deployment import create_deployment
from fudws.runtime.processes import flower_environment
from fudws_core.policy import SiloHome
from fudws_core.settings import Settings
from server_app.workspace import Workspace
from server_app.workspace.contacts import read_contacts

TINY = {"image_size": 8, "rounds": 3, "recovery_rounds": 2, "threads": 1}


def eventually(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)
    return result


def unused_port():
    """Below those that the system gives to outgoing connections, one of which might take it."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def assert_private(port, ca=None):
    """Knowing a SuperLink's port, as any user of the machine can, must not be enough to use it."""
    address = (f"127.0.0.1:{port}", not ca, ca, [])
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        ControlHttpClient.from_server_address(*address).ListRuns(ListRunsRequest())
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        RuntimeHttpClient.from_server_address(*address).AcquireTask(AcquireTaskRequest())


class Deployment:
    """Making one starts nothing. Each process writes to `root`/NAME.log."""

    def __init__(self, root, classes, settings=TINY):
        self.root, self.folder = root, root / "workspace"
        self.address, self.processes = f"localhost:{unused_port()}", {}
        create_deployment(self.folder, Settings().changed(settings), classes, [self.address])

    @property
    def workspace(self):
        return Workspace(self.folder)

    def home(self, silo):
        return SiloHome(self.root / silo)

    def set_policy(self, silo, **changes):
        SiloHome.create(self.root / silo, self.home(silo).policy.changed(changes))

    def invite(self, silo, images, domain=None):
        """Everything short of enrolling the key."""
        add(self.folder, silo, domain, out=self.root / silo)
        self.set_policy(silo, images=str(images))
        keygen(self.root / silo)
        approve(folder=self.root / silo)

    def enrol(self, silo, images, domain=None):
        self.invite(silo, images, domain)
        add(self.folder, silo, public_key=self.home(silo).public_key)

    def start(self, name, *arguments):
        with (self.root / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [FUDWS, *map(str, arguments)],
                env=flower_environment(FLWR_HOME=str(self.root / "flwr" / name)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self.processes[name]

    def serve(self, *options):
        return self.start("serve", "serve", self.folder, *options)

    def run_silo(self, silo):
        return self.start(silo, "silo", "run", "--silo", self.root / silo)

    def start_everything(self):
        """Returns once `fudws serve` has heard from every silo."""
        silos = self.workspace.history.silos.keys()
        self.serve()
        eventually(lambda: "Listening" in self.output("serve"))
        for silo in silos:
            self.run_silo(silo)
        eventually(lambda: read_contacts(self.workspace).keys() == silos)

    def output(self, name):
        return (self.root / f"{name}.log").read_text()

    def log(self, silo):
        path = self.home(silo).log
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    def close(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait()


@contextmanager
def deployed(root, images_by_silo, classes, settings=TINY):
    """Yields once `fudws serve` has heard from every silo."""
    federation = Deployment(root, classes, settings)
    try:
        for silo, images in images_by_silo.items():
            federation.enrol(silo, images)
        federation.start_everything()
        yield federation
    finally:
        federation.close()
