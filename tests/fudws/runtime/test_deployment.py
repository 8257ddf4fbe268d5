"""One federation of real processes on loopback, with TLS. Each test leaves it working."""

import base64
import hashlib
import json
import socket
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from deployments import TINY, assert_private, deployed, eventually
from federations import CLASSES, fudws, write_data
from filelock import FileLock
from flwr.cli.build import build_fab_from_files
from proxy import make_proxy

from fudws.cli.silo import approve
from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.coordinator.fleet import fleet_for_command
from fudws.runtime.coordinator.listing import read_listing
from fudws.runtime.flower import bundle as bundles
from fudws.runtime.flower.superlink import Access, Launch
from fudws.runtime.processes import free_port
from fudws.runtime.silo.doctor import examine
from server_app.workspace.contacts import NOT_APPROVED, read_contacts
from server_app.workspace.requests import unfinished

SILOS = ("north", "south")
pytestmark = pytest.mark.xdist_group("deployment")


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    root = tmp_path_factory.mktemp("deployed")
    data = write_data(root / "data")
    images = {silo: data / f"{silo}.npz" for silo in SILOS}
    with deployed(root, images, CLASSES, {**TINY, "quorum": 0.5}) as federation:
        yield federation


def wrong(home):
    return {finding.check: finding.detail for finding in examine(home) if not finding.passed}


def descendant(process, word):
    """The innermost process whose command line holds `word`."""
    family = psutil.Process(process.pid).children(recursive=True)
    return [member for member in family if word in " ".join(member.cmdline())][-1]


def train_requests(federation, silo):
    jobs = (job for line in federation.log(silo) for job in line.get("jobs", []))
    return sum(job["action"] == "train" for job in jobs)


def causes(federation, silo):
    return " ".join(line["cause"] for line in federation.log(silo) if line["event"] == "no-reply")


def children(federation, silo):
    family = psutil.Process(federation.processes[silo].pid).children()
    return sorted((c for c in family if c.status() != "zombie"), key=lambda c: c.create_time())


def supernode(federation, silo):
    return children(federation, silo)[0]


def worker(federation, silo):
    """The process of the silo's tasks, if there is one. Each run gets its own."""
    return children(federation, silo)[1:]


def contact(federation, tick=lambda: None, bundle=None, **settings):
    workspace = federation.workspace
    config = {"operation": "contact", "workspace": str(workspace.folder), **settings}
    with workspace.commanding(60), fleet_for_command(workspace) as fleet:
        fleet.follow(fleet.start(bundle or bundles.bundle(), config), tick)


def listed(federation, name):
    return next(silo for silo in read_listing(federation.workspace).silos if silo.name == name)


@contextmanager
def stalled_training(federation):
    """A `train` whose round cannot end, because south's task waits for south's lock."""
    asked = {name: train_requests(federation, name) for name in SILOS}
    command = federation.start("train", "train", federation.folder, "--rounds", 1000)
    eventually(lambda: train_requests(federation, "south") > asked["south"])
    with FileLock(federation.home("south").lock):
        done = train_requests(federation, "south") - asked["south"]
        eventually(lambda: train_requests(federation, "north") - asked["north"] > done)
        eventually(lambda: worker(federation, "south"))
        yield command


def train_one_round(federation):
    done = federation.workspace.history.current.rounds
    fudws("train", federation.folder, "--rounds", 1)
    workspace = federation.workspace
    assert workspace.history.current.rounds == done + 1
    return workspace.ledger.entries[workspace.history.current.number].event


def test_the_doctor_names_each_fault(federation, monkeypatch):
    assert wrong(federation.home("north")) == {}
    federation.invite("stranger", federation.root / "nowhere")
    assert wrong(federation.home("stranger")).keys() == {"images", "enrolment"}

    def diagnosis(**policy):
        federation.set_policy("stranger", images=str(federation.root / "data"), **policy)
        return wrong(federation.home("stranger"))

    assert diagnosis(address=f"localhost:{free_port()}").keys() == {"connection"}
    with monkeypatch.context() as patch:
        signer = "flwr.client.grpc_rere_client.node_auth_client_interceptor"
        patch.setattr(f"{signer}.now", lambda: datetime.now(UTC) + timedelta(minutes=2))
        assert diagnosis(address=federation.address).keys() == {"clock"}
    other = Certificates(federation.root / "other")
    other.create_authority()
    other.ca.replace(federation.home("stranger").ca)
    federation.home("stranger").key.chmod(0o644)
    assert diagnosis().keys() == {"key", "certificate"}


def test_the_doctor_and_grpc_pass_a_proxy_that_wants_a_password(federation):
    login = "Basic " + base64.b64encode(b"silo:p@ss").decode()
    with make_proxy(("127.0.0.1", 0), federation.address, login) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            federation.set_policy("north", proxy=f"http://127.0.0.1:{proxy.server_port}")
            assert "407" in wrong(federation.home("north"))["connection"]
            federation.set_policy(
                "north", proxy=f"http://silo:p%40ss@127.0.0.1:{proxy.server_port}"
            )
            assert wrong(federation.home("north")) == {}
        finally:
            federation.set_policy("north", proxy="")
            proxy.shutdown()


def test_only_an_approved_bundle_runs_and_it_is_the_bundle_s_code(federation, monkeypatch):
    def with_marker(files):
        source = files["client_app/app.py"].read_text()
        marker = f"open({str(federation.root / 'ran')!r}, 'a').write('x')\n"
        return build_fab_from_files({**files, "client_app/app.py": (source + marker).encode()})

    monkeypatch.setattr("flwr.cli.build.build_fab_from_files", with_marker)
    changed = bundles.bundle.__wrapped__()
    approve(hashlib.sha256(changed).hexdigest(), federation.home("north").folder)
    workspace = federation.workspace
    contact(federation, bundle=changed)
    assert (federation.root / "ran").read_text() == "x"
    problems = {silo: contact.problem for silo, contact in read_contacts(workspace).items()}
    assert problems == {"north": None, "south": NOT_APPROVED}
    assert "is not approved" in causes(federation, "south")
    # Those answers were about another bundle than today's.
    assert listed(federation, "south").approved is None
    assert "another release" in wrong(federation.home("south"))["approval"]


def test_an_unapproved_bundle_shows_in_the_doctor_the_health_check_and_the_list(federation):
    south = federation.home("south")
    approve("ab" * 32, south.folder)
    approve(folder=south.folder, remove=True)
    contact(federation)
    assert wrong(south).keys() == {"approval"} and listed(federation, "south").approved is False
    eventually(lambda: not south.connected.exists())
    approve(folder=south.folder)
    assert wrong(south) == {}
    eventually(south.connected.exists)
    contact(federation)
    assert (listed(federation, "south").approved, listed(federation, "south").online) == (
        True,
        True,
    )


def test_the_control_api_and_the_runtime_api_want_the_secret(federation):
    port = json.loads((federation.folder / "serving.json").read_text())["port"]
    assert_private(port, Certificates(federation.folder).ca.read_bytes())


def test_the_launcher_of_server_apps_wants_the_secret(federation):
    access = Access.model_validate_json((federation.folder / "serving.json").read_bytes())
    for secret, obeyed in (("0" * len(access.secret), False), (access.secret, True)):
        log = federation.root / f"obeyed-{obeyed}.log"
        launch = Launch(run=0, access=access, ca=log.with_name("none"), log=log, import_from=[])
        with socket.create_connection(("127.0.0.1", access.launcher_port)) as launcher:
            launcher.sendall(f"{secret}{launch.model_dump_json()}\n".encode())
            with suppress(ConnectionResetError):
                launcher.recv(1)
        assert log.exists() == obeyed


def test_a_reply_to_a_stopped_run_costs_the_silo_nothing(federation):
    earlier = worker(federation, "south")

    def stop_once_south_has_it():
        if worker(federation, "south") not in ([], earlier):
            raise InterruptedError

    def dropped():
        return federation.output("south").count("Ignoring reply")

    starts, before = federation.output("south").count("SuperNode ID"), dropped()
    with FileLock(federation.home("south").lock), pytest.raises(InterruptedError):
        contact(federation, stop_once_south_has_it)
    eventually(lambda: dropped() > before)
    contact(federation)
    assert "Failed to store" not in federation.output("south")
    assert federation.output("south").count("SuperNode ID") == starts


def test_a_silo_that_comes_straight_back_keeps_its_place_in_the_round(federation):
    with stalled_training(federation) as command:
        done = federation.workspace.history.current.rounds
        supernode(federation, "south").terminate()
    eventually(lambda: federation.workspace.history.current.rounds > done)
    command.kill()
    command.wait()
    contact(federation)  # the silos finish what the killed command had sent them
    rounds = [e.event for e in federation.workspace.ledger.entries if e.event.kind == "round"]
    assert rounds[done].missing == {}
    assert not any("authentication failed" in federation.output(silo) for silo in SILOS)


def test_a_killed_command_leaves_no_run_and_the_silo_drops_its_round(federation):
    with stalled_training(federation) as command:
        command.kill()
        second = federation.start("train", "train", federation.folder, "--rounds", 1)
        eventually(lambda: "gave this round up" in causes(federation, "south"))
    assert second.wait() == 0


def test_a_killed_task_costs_one_round_and_a_killed_server_app_none(federation):
    with stalled_training(federation) as command:
        done = federation.workspace.history.current.rounds
        eventually(lambda: worker(federation, "south"))[0].kill()
        eventually(lambda: federation.workspace.history.current.rounds > done)
        descendant(federation.processes["serve"], "fudws.runtime.flower.launch").kill()
        assert command.wait() == 1
    assert "ServerApp has died" in federation.output("train")
    workspace = federation.workspace
    assert (
        "crashed"
        in workspace.ledger.entries[workspace.history.current.number].event.missing["south"]
    )
    assert workspace.history.current.rounds == done + 1


def test_a_hung_task_is_killed_at_the_deadline(federation):
    def gave_up():
        """On a busy machine so short-lived a message can expire before the silo pulls it."""
        contact(federation, **{"round-deadline": 5})
        return "deadline" in causes(federation, "south")

    with FileLock(federation.home("south").lock):
        eventually(gave_up)


def test_serve_replaces_a_killed_superlink(federation):
    with stalled_training(federation) as command:
        descendant(federation.processes["serve"], "fudws.runtime.flower.guard").kill()
        assert command.wait() == 1
    assert "SuperLink has stopped" in federation.output("train")
    assert train_one_round(federation).silos.keys() == set(SILOS)


def test_a_command_needs_no_serve_and_silos_accept_a_renewed_certificate(federation):
    federation.processes["serve"].kill()
    federation.processes["serve"].wait()
    certificates = Certificates(federation.folder)
    certificates.issue(Deployment.of(federation.workspace).dialled, life=timedelta(hours=-1))
    assert train_one_round(federation).silos.keys() == set(SILOS)
    assert certificates.expiry > datetime.now(UTC)
    federation.serve()


def test_a_withdrawal_is_heard_unasked_and_the_key_goes_last(federation):
    """Even from a silo that has taken its approval back, and while `serve` keeps making contact."""
    federation.processes["serve"].terminate()
    federation.processes["serve"].wait()
    since, south = datetime.now(UTC), federation.home("south")
    federation.serve("--contact-every", 1)
    eventually(lambda: read_contacts(federation.workspace)["south"].time > since)
    approve(folder=south.folder, remove=True)
    fudws("withdraw", "--silo", south.folder)
    eventually(lambda: unfinished(federation.workspace))
    assert "enrolment" not in wrong(south)
    fudws("forget", federation.folder, "south", "--method", "retrain", "--yes")
    kinds = [entry.event.kind for entry in federation.workspace.ledger.entries]
    assert kinds[-4:] == ["erased", "deleted", "confirmed", "revoked"]
    assert "enrolment" in wrong(south)
    assert federation.processes["south"].wait(120) == 0
    assert "has revoked this silo's key" in federation.output("south")
