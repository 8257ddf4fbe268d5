"""A consortium's life, by the very commands of docs/docker.md: docker/coordinator.yaml and kits.

It begins on release 0.1.0. That release's code runs on today's libraries, to spare a download.
"""

import json
import os
import re
import shlex
import socket
import ssl
import subprocess
import urllib.request

from checks.containers import (
    COMPOSE,
    IMAGE,
    PROJECT,
    ROOT,
    USER,
    Project,
    eventually,
    run,
    run_steps,
)

RELEASE, OLD_IMAGE = "a192e7d", f"{IMAGE}:old"
COORDINATOR = f"{PROJECT}-consortium"
# Hospital -> the demo's domain that it has.
HOSPITALS = {"north": "mnist", "st-marys": "optdigits", "south": "photo-blend"}
FOUNDERS, LEAVER, NEWCOMER = ["north", "st-marys"], "st-marys", "south"
OLD_DOCKERFILE = f"""
FROM {IMAGE}
USER root
COPY *.whl /tmp/
RUN uv pip install --offline --no-deps --reinstall --compile-bytecode /tmp/*.whl
USER fudws
"""
# The kits dial the port that the coordinator publishes on this machine.
NAME_SERVICE = "services: {silo: {extra_hosts: ['fl.example.org:host-gateway']}}"
WRITE_SCANS = """
import pathlib, sys, numpy, PIL.Image
domain = numpy.load(f'/tmp/digits/{sys.argv[1]}.npz')
for number, (pixels, label) in enumerate(zip(domain['images'][:300], domain['labels'])):
    (folder := pathlib.Path('/scans', sys.argv[2], str(label))).mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(folder / f'{number}.png')
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def recipe(heading, number=0):
    section = (ROOT / "docs/docker.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.S)[number]


class Consortium:
    def __init__(self, scratch):
        self.scratch, self.desk = scratch, scratch / "operator"
        self.port, self.console_port = free_port(), free_port()
        self.kits = {name: Project(f"{PROJECT}-{name}", scratch / name) for name in HOSPITALS}
        self.coordinator = Project(COORDINATOR, self.desk)
        self.words = {
            "docker compose": shlex.join(COMPOSE),
            "fudws:NEW": IMAGE,
            "benign,malignant": "0,1,2,3,4,5,6,7,8,9 --image-size 28",
            "fl.example.org": f"fl.example.org:{self.port}",
        }
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("FUDWS_")}

    def shell(self, script, folder, project, words=None):
        for old, new in {**self.words, **(words or {})}.items():
            script = script.replace(old, new)
        environment = {**self.environment, "COMPOSE_PROJECT_NAME": project}
        return ["bash", "-euo", "pipefail", "-c", script], {"cwd": folder, "env": environment}

    def operator(self, script, words=None, **options):
        command, place = self.shell(script, self.desk, COORDINATOR, words)
        return run(*command, **place, **options)

    def hospital(self, name, script, words=None, **options):
        kit = self.kits[name]
        command, place = self.shell(script, kit.folder, kit.name, words)
        return run(*command, **place, **options)

    def fudws(self, *arguments, **options):
        return self.coordinator.exec("coordinator", "fudws", *arguments, **options)

    def status(self):
        return json.loads(self.fudws("status", "/workspace", "--json"))

    def train(self, expected):
        """One more round, in which these hospitals must take part."""
        self.fudws("train", "/workspace", "--rounds", 1)
        ledger = self.coordinator.exec("coordinator", "cat", "/workspace/ledger.jsonl")
        events = [json.loads(line)["event"] for line in ledger.splitlines()]
        last = [event for event in events if event["kind"] == "round"][-1]
        assert sorted(last["silos"]) == sorted(expected), last

    def enrol(self, name):
        """Returns the app bundle that the hospital has approved."""
        kit, scans = self.kits[name], self.scratch / "scans" / name
        self.operator(recipe("Add a hospital", 0), {"st-marys": name})
        (self.desk / name).rename(kit.folder)
        (kit.folder / ".env").write_text(f"SILO_USER={USER}\nSILO_IMAGES={scans}\n")
        with (kit.folder / ".env").open("a") as settings:
            settings.write(f"FUDWS_IMAGE={self.image}\n")
        (kit.folder / "compose.override.yaml").write_text(NAME_SERVICE)
        run("chown", "-R", USER, kit.folder)
        joining = "docker compose run --rm -T silo silo"
        said = self.hospital(name, f"{joining} keygen; {joining} approve; docker compose up -d")
        (self.desk / "silo.pub").write_text((kit.folder / "silo.pub").read_text())
        self.operator(recipe("Add a hospital", 1), {"st-marys": name})
        return re.findall(r"\b[0-9a-f]{64}\b", said)[-1]

    def certificate(self):
        """As a silo gets it: for the coordinator's name, and from the kit's authority."""
        context = ssl.create_default_context(cafile=self.kits["north"].folder / "ca.crt")
        context.set_alpn_protocols(["h2"])
        try:
            with socket.create_connection(("127.0.0.1", self.port), 5) as plain:
                return context.wrap_socket(plain, server_hostname="fl.example.org").getpeercert()
        except OSError:
            return {}


def prepare(us):
    """The image of release 0.1.0 is built, and three hospitals have scans."""
    old, scans = us.scratch / "old", us.scratch / "scans"
    for folder in (old, scans, us.desk):
        folder.mkdir()
    run("bash", "-c", f"git archive {RELEASE} | tar -xC {old}", cwd=ROOT)
    run("chown", "-R", USER, old, scans)
    inside = ["docker", "run", "--rm", f"--user={USER}", "--entrypoint=bash"]
    wheel = "cd /old; uv build --quiet --wheel --out-dir wheel; rm wheel/.gitignore"
    run(*inside, "--network=host", f"--volume={old}:/old", IMAGE, "-euc", wheel)
    (old / "wheel" / "Dockerfile").write_text(OLD_DOCKERFILE)
    run("docker", "build", "--tag", OLD_IMAGE, old / "wheel")
    write = f"python -c {shlex.quote(WRITE_SCANS)}"
    script = "; ".join(f"{write} {domain} {name}" for name, domain in HOSPITALS.items())
    script = f"fudws demo-data /tmp/digits; {script}"
    run(*inside, "--network=none", f"--volume={scans}:/scans", IMAGE, "-euc", script)


def found(us):
    """A coordinator and two hospitals train on release 0.1.0."""
    us.image = OLD_IMAGE
    us.environment.update(FUDWS_PORT=str(us.port), FUDWS_CONSOLE_PORT=str(us.console_port))
    words = {"REPOSITORY": f"{us.scratch}/old", "fudws:0.1.0": OLD_IMAGE}
    us.operator(recipe("Start the coordinator"), words)
    settings = "s/^threads = .*/threads = 1/; s/^rounds = .*/rounds = 6/"
    us.coordinator.exec("coordinator", "sed", "-i", settings, "/workspace/fudws.toml")
    us.old_bundle = [us.enrol(name) for name in FOUNDERS][0]
    us.train(FOUNDERS)
    us.fudws("evaluate", "--help", fails=True)


def upgrade(us):
    """The hospitals upgrade, the old coordinator trains on, and then it follows."""
    for name in FOUNDERS:
        us.hospital(name, recipe("Upgrade", 0))
        us.kits[name].exec("silo", "fudws", "evaluate", "--help")
    us.train(FOUNDERS)
    before, us.image = us.status(), IMAGE
    # What `git pull` does to the operator's copy of the Compose file.
    settings = us.desk / ".env"
    settings.write_text(settings.read_text().replace(f"{us.scratch}/old", str(ROOT)))
    us.operator(recipe("Upgrade", 1))
    assert us.status()["model"] == before["model"] and before["rounds"] == 2
    for name in FOUNDERS:
        us.hospital(name, recipe("Upgrade", 2), {"HASH": us.old_bundle})
        assert us.old_bundle not in (us.kits[name].folder / "silo.toml").read_text()


def join(us):
    """A third hospital joins with a kit of the new release, and all three train."""
    assert us.enrol(NEWCOMER) in (us.kits[NEWCOMER].folder / "README.md").read_text()
    us.train(HOSPITALS)


def renew(us):
    """The certificate is renewed, and the hospitals return without doing anything."""
    old = us.certificate()["serialNumber"]
    us.operator(recipe("Renew the certificate"))
    eventually("a new certificate", lambda: us.certificate().get("serialNumber", old) != old)
    us.train(HOSPITALS)


def open_the_console(us):
    """The console answers on the host's loopback, and only with its token."""
    command, place = us.shell(recipe("Open the console"), us.desk, COORDINATOR)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **place, **pipes) as console:
        address = console.stdout.readline().split()[-1]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = browser.open(address).read().decode()
        assert all(name in page for name in HOSPITALS)
        try:
            raise AssertionError(browser.open(f"http://127.0.0.1:{us.console_port}/").read())
        except urllib.error.HTTPError as refusal:
            assert "north" not in refusal.read().decode()
        assert f"127.0.0.1:{us.console_port}" in us.coordinator.docker("port", "coordinator")
        console.terminate()


def back_up_and_restore(us):
    """A backup from before an erasure is restored, and the erasure is carried out again."""
    us.operator(recipe("Hand a model out"))
    (us.desk / "model.safetensors").rename(us.desk / "before.safetensors")
    us.operator(recipe("Back up"))
    backed_up = us.status()["model"]
    us.hospital(LEAVER, recipe("Leave and verify", 0))
    us.fudws("forget", "/workspace", LEAVER, "--yes")
    erased = us.status()
    assert erased["forgotten"] == [{"name": LEAVER, "method": "solo", "verdict": "exact"}]

    us.operator(recipe("Restore", 0))
    assert us.status()["model"] == backed_up != erased["model"]
    us.operator(recipe("Restore", 1))
    restored = us.status()
    assert restored["forgotten"] == erased["forgotten"] and restored["model"] == erased["model"]


def verify_as_the_leaver(us):
    """In its own container, the leaver finds the new model in the report. The old one fails."""
    us.operator(recipe("Hand a model out"))
    key = re.search(r"Key fingerprint: (\S+)", us.operator(recipe("Write the report")))[1]
    for file in ("model.safetensors", "before.safetensors", "report.json"):
        (us.kits[LEAVER].folder / file).write_bytes((us.desk / file).read_bytes())

    def verify(model):
        script = recipe("Leave and verify", 1).rstrip() + " || echo exit $?"
        words = {"FINGERPRINT": key, "model.safetensors": model}
        return " ".join(us.hospital(LEAVER, script, words, errors=True).split())

    # Too few patients for the test to pass a model.
    said = verify("model.safetensors")
    assert f"{LEAVER} never helped to train this model" in said and "exit 4" in said, said
    assert "Control:" in said and "Trained on:" in said
    assert "exit 3" in verify("before.safetensors")


STEPS = [
    prepare,
    found,
    upgrade,
    join,
    renew,
    open_the_console,
    back_up_and_restore,
    verify_as_the_leaver,
]


def check(scratch):
    us = Consortium(scratch)
    run_steps(STEPS, us, [*(kit.name for kit in us.kits.values()), COORDINATOR])
