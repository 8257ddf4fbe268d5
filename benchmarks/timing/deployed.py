"""A deployed round over TLS with three silos, ResNet-18 and little training."""

from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL

from deployments import Deployment, deployed
from flwr.cli.build import build_fab_from_disk

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.flower.superlink import own_superlink
from fudws.runtime.processes import child, flower_environment, free_port
from fudws_core.images import class_names, find_domains
from timing.rounds import PEER, Run, read_run, run_peer, side_by_side
from timing.tools import fudws, split_folders

ROUNDS = 3


def run_stock_deployment(federation: Deployment, data: Path) -> Run:
    """Flower's own SuperLink and SuperNodes, with the same certificates and keys."""
    certificates = Certificates(federation.folder)
    arguments = [
        f"--fleet-api-address={federation.address}",
        f"--ssl-ca-certfile={certificates.ca}",
        f"--ssl-certfile={certificates.server}",
        f"--ssl-keyfile={certificates.server}",
        "--enable-supernode-auth",
    ]
    with ExitStack() as stack:
        log = federation.root / "peer.log"
        link = stack.enter_context(own_superlink(arguments, log, certificates.ca))
        silos = federation.workspace.history.silos
        link.allow_only({silo.public_key.encode() for silo in silos.values()})
        for index, name in enumerate(silos):
            command = [
                "flower-supernode",
                f"--superlink={federation.address}",
                f"--root-certificates={certificates.ca}",
                f"--auth-supernode-private-key={federation.home(name).key}",
                f"--port={free_port()}",
                f"--node-config=partition-id={index}",
            ]
            home = federation.root / f"stock-{name}"
            environment = flower_environment(FLWR_HOME=str(home), OMP_NUM_THREADS="1")
            stack.enter_context(child(command, environment, DEVNULL, home))
        peer = build_fab_from_disk(PEER)
        return run_peer(
            lambda config: link.follow(link.start(peer, config)), federation.folder, data, ROUNDS
        )


def measure(scratch: Path, office: Path, repeats: int) -> dict[str, object]:
    data = split_folders(office, scratch / "little", domains=3, each_class=4)
    silos = find_domains(data)
    classes = class_names(next(iter(silos.values())))

    def pair(seed: int) -> tuple[Run, Run]:
        settings = {"model": "resnet18", "image_size": 32, "threads": 1, "seed": seed}
        with deployed(scratch / f"deployed-{seed}", silos, classes, settings) as federation:
            fudws("train", federation.folder, "--rounds", ROUNDS)
        return read_run(federation.folder), run_stock_deployment(federation, data)

    return side_by_side(pair, repeats)
