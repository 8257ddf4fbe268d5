"""Faults, refusals and an erasure, on compose.yaml and one hospital's kit."""

import json
import os
import shlex
import subprocess

from checks.containers import (
    IMAGE,
    PATIENCE,
    PROJECT,
    ROOT,
    USER,
    Project,
    eventually,
    run,
    run_steps,
)

SILOS = ["mnist", "optdigits", "photo-blend"]
LEAVER, NEWCOMER = "photo-blend", "clinic"
PATIENT = "Planted_Patient_Name"
# The hospital's network has no way out but its proxy.
HOSPITAL = f"""
services:
  proxy:
    image: {IMAGE}
    entrypoint: [python, /proxy.py, "3128", "coordinator:9092"]
    init: true
    volumes: ["{ROOT}/tests/proxy.py:/proxy.py:ro"]
    networks: [default, outside]
networks:
  default: {{internal: true}}
  outside: {{external: true, name: {PROJECT}_outside}}
"""
DRAW_SCANS = f"""
import os, numpy, PIL.Image
for n, pixels in enumerate(numpy.random.default_rng(0).integers(0, 256, (60, 28, 28), 'uint8')):
    os.makedirs(f'/scans/{{n % 10}}', exist_ok=True)
    PIL.Image.fromarray(pixels).save(f'/scans/{{n % 10}}/{PATIENT}_{{n}}.png')
"""
DRAW_NOISE = f"""
import numpy
images = numpy.random.default_rng(1).integers(0, 256, (200, 28, 28, 3), 'uint8')
labels, classes = numpy.arange(200) % 10, list('0123456789')
numpy.savez('/tmp/data/{LEAVER}.npz', images=images, labels=labels, classes=classes)
"""
ANOTHER_CA = """
import pathlib
from fudws.runtime.coordinator.certificates import Certificates
other = Certificates(pathlib.Path('/tmp/other'))
other.create_authority()
print(other.ca.read_text())
"""
LISTENERS = """
import psutil
for line in psutil.net_connections('tcp'):
    if line.status == 'LISTEN' and '127.0.0.' not in line.laddr.ip:
        print(line.laddr.port)
"""


demo = Project(PROJECT, ROOT)


def operator(*arguments, **options):
    return demo.exec("coordinator", "fudws", *arguments, **options)


def status():
    return json.loads(operator("status", "/workspace", "--json"))


def listed(name):
    silos = json.loads(operator("silo", "list", "/workspace", "--json"))["silos"]
    return next(silo for silo in silos if silo["name"] == name)


def models_made():
    lines = demo.exec("coordinator", "cat", "/workspace/ledger.jsonl").split("\n")[:-1]
    events = (json.loads(line)["event"] for line in lines)
    return [event for event in events if event["kind"] == "round"]


def rounds():
    return [event for event in models_made() if event["method"] is None]


def set_setting(key, value):
    demo.exec(
        "coordinator", "sed", "-i", f"s/^{key} = .*/{key} = {value}/", "/workspace/fudws.toml"
    )


def diagnosis(project, service):
    """What `fudws silo doctor` finds wrong. There must be something."""
    output = project.exec(service, "fudws", "silo", "doctor", fails=True)
    return [line.split(":")[0][6:] for line in output.splitlines() if line.startswith("WRONG")]


def start_training(count):
    command = ["docker", "exec", demo.container("coordinator"), "fudws", "train", "/workspace"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*command, "--rounds", str(count)], **quiet)


def freeze_mid_round(silo):
    """Once the silo has dealt its shares, its lock stalls its next task, which is to mask."""
    demo.shell(
        silo,
        """cd /silo/state; exec 9>>lock
        has_dealt() { grep '"event": "request"' log.jsonl | tail -1 | grep -q '"sum": "share"'; }
        until has_dealt && flock 9 && has_dealt; do
            flock -u 9; [ $SECONDS -lt 300 ] || exit 1; sleep 0.02
        done
        sleep 600 >/dev/null 2>&1 &""",
    )
    begun = demo.exec(silo, "cat", "/silo/state/log.jsonl").count('"event": "request"')
    eventually("a task", lambda: demo.docker("logs", silo).count("Received successfully") > begun)


def start_up(kit):
    """One command brings the federation up, and no container is root."""
    demo("up", "--wait", "--no-build")
    for service in ["coordinator", *SILOS]:
        assert demo.exec(service, "id", "-u").strip() != "0"
    assert "Read-only" in demo.exec("mnist", "touch", "/images/new", fails=True)


def simulate(volumes, script, workspace):
    """The script gets the deployment's settings as its input. Returns the workspace's status."""
    settings = demo.exec("coordinator", "cat", "/workspace/fudws.toml")
    alone = ["docker", "run", "--rm", "-i", "--network=none", "--shm-size=1g", "--entrypoint=bash"]
    script += f"; fudws status {workspace} --json"
    return json.loads(run(*alone, *volumes, IMAGE, "-euc", script, input=settings))


def train_like_simulation(kit):
    """Training by secure sums gives the very model that simulation gives."""
    set_setting("local-epochs", 0.1)
    operator("train", "/workspace", "--rounds", 2)
    volumes = [f"--volume={PROJECT}_{silo}-images:/data/{silo}:ro" for silo in SILOS]
    script = """cat >/tmp/settings.toml; mkdir /tmp/data; cp /data/*/*.npz /tmp/data
        fudws init /tmp/simulated --data /tmp/data --settings /tmp/settings.toml >&2
        fudws train /tmp/simulated --rounds 2 >&2"""
    simulated = simulate(volumes, script, "/tmp/simulated")
    deployed = status()
    assert deployed["rounds"] == 2 and deployed["contributors"] == SILOS
    assert all(made["secure"] for made in models_made())
    assert deployed["model"] == simulated["model"], (deployed, simulated)


def keep_the_control_api_private(kit):
    """Only the Fleet port is published, and a silo cannot reach the Control API."""
    port = json.loads(demo.exec("coordinator", "cat", "/workspace/serving.json"))["port"]
    demo.shell("coordinator", f"</dev/tcp/127.0.0.1/{port}")
    demo.shell("mnist", "</dev/tcp/coordinator/9092")
    assert "refused" in demo.shell("mnist", f"</dev/tcp/coordinator/{port}", fails=True)
    assert demo.exec("coordinator", "python", "-c", LISTENERS).split() == ["9092"]
    assert [line.split()[0] for line in demo.docker("port", "coordinator").splitlines()] == [
        "9092/tcp"
    ]
    for silo in SILOS:
        assert demo.exec(silo, "python", "-c", LISTENERS) == demo.docker("port", silo) == ""


def survive_kills(kit):
    """A silo is killed in the middle of a secure round, then the coordinator. Training goes on."""
    training = start_training(4)
    freeze_mid_round("optdigits")
    demo.docker("kill", "optdigits")
    eventually("a round without the silo", lambda: "optdigits" in rounds()[-1]["missing"])
    assert training.wait(PATIENCE) == 0
    # The others had masked against it, and so had to give up shares of its key.
    assert '"sum": "confirm"' in demo.exec("mnist", "cat", "/silo/state/log.jsonl")
    demo.docker("start", "optdigits")

    training = start_training(3)
    freeze_mid_round("mnist")
    finished = rounds()
    demo.docker("kill", "coordinator")
    assert training.wait(PATIENCE) != 0 and len(finished) < 9
    demo.shell("mnist", "kill $(grep -lx sleep /proc/[0-9]*/comm | cut -d/ -f3)")
    demo.docker("start", "coordinator")
    operator("train", "/workspace")
    after = rounds()
    assert len(after) == 9 and after[: len(finished)] == finished and not after[-1]["missing"]


def refuse_an_unknown_key(kit):
    """A hospital starts from its kit, behind a proxy. Its key is refused until enrolled."""
    folder, scans = kit.folder, kit.folder.parent / "scans"
    operator("silo", "add", "/workspace", NEWCOMER)
    run("docker", "cp", f"{demo.container('coordinator')}:/workspace/kits/{NEWCOMER}/.", folder)
    policy = folder / "silo.toml"
    policy.write_text(policy.read_text().replace('proxy = ""', 'proxy = "http://proxy:3128"'))
    scans.mkdir()
    (folder / ".env").write_text(f"SILO_USER={USER}\nSILO_IMAGES={scans}\n")
    (folder / "compose.override.yaml").write_text(HOSPITAL)
    run("chown", "-R", USER, folder, scans)
    painter = ["--rm", "--network=none", f"--user={USER}", f"--volume={scans}:/scans"]
    run("docker", "run", *painter, "--entrypoint=python", IMAGE, "-c", DRAW_SCANS)
    kit("run", "--rm", "-T", "silo", "silo", "keygen")
    kit("up", "--detach")
    eventually("a refusal", lambda: "Waiting for the operator" in kit.docker("logs", "silo"))
    assert diagnosis(kit, "silo") == ["approval", "enrolment"]
    assert not (folder / "state" / "connected").exists()


def refuse_a_wrong_ca(kit):
    """The silo refuses a coordinator that its CA did not certify."""
    ca = kit.folder / "ca.crt"
    right = ca.read_text()
    ca.write_text(kit.exec("silo", "python", "-c", ANOTHER_CA))
    kit.docker("restart", "silo")
    key = (kit.folder / "silo.pub").read_text()
    operator("silo", "add", "/workspace", NEWCOMER, "--public-key", "/dev/stdin", input=key)
    eventually("a refusal", lambda: "CERTIFICATE_VERIFY_FAILED" in kit.docker("logs", "silo"))
    assert diagnosis(kit, "silo") == ["approval", "certificate"]
    assert not (kit.folder / "state" / "connected").exists()
    ca.write_text(right)
    kit.docker("restart", "silo")


def refuse_an_unapproved_bundle(kit):
    """The enrolled silo runs nothing until it has approved the bundle."""
    eventually("a refusal", lambda: listed(NEWCOMER)["approved"] is False)
    assert not (kit.folder / "state" / "cache").exists()
    service = json.loads(kit("config", "--format=json"))["services"]["silo"]
    health_check = service["healthcheck"]["test"][-1]
    kit.shell("silo", health_check, fails=True)
    assert "CONNECT coordinator:9092" in kit.docker("logs", "proxy")
    approved = kit.exec("silo", "fudws", "silo", "approve").split()[-1]
    assert approved in (kit.folder / "README.md").read_text()
    kit.exec("silo", "fudws", "silo", "doctor")
    eventually("health", (kit.folder / "state" / "connected").exists)
    kit.shell("silo", health_check)


def train_with_the_newcomer(kit):
    """A broken file named after a patient costs the silo a round. Without it, the silo trains."""
    broken = kit.folder.parent / "scans" / "3" / f"{PATIENT}_broken.png"
    broken.write_text(PATIENT)
    operator("train", "/workspace", "--rounds", 1)
    assert "problems with its images" in rounds()[-1]["missing"][NEWCOMER]
    broken.unlink()
    operator("train", "/workspace", "--rounds", 1)
    assert status()["contributors"] == sorted([*SILOS, NEWCOMER])


def file_hashes(project, service, folder, pattern="*"):
    listing = project.shell(
        service, f"find {folder} -type f -name '{pattern}' | xargs -r sha256sum"
    )
    return {line.split()[0] for line in listing.splitlines()}


def withdraw_and_forget(kit):
    """A silo withdraws and is forgotten. No volume keeps an old model, even an offline silo's."""
    places = [(demo, "coordinator", "/workspace"), (kit, "silo", "/silo")]
    places += [(demo, silo, "/silo") for silo in SILOS if silo != LEAVER]
    origin = json.loads(demo.exec("coordinator", "head", "-1", "/workspace/ledger.jsonl"))
    # No other silo has shaped the origin or a solo model.
    unshaped = file_hashes(kit, "silo", "/silo/state/solo") | {origin["event"]["origin"]}
    for silo in SILOS:
        unshaped |= file_hashes(demo, silo, "/silo/state/solo")
    held = [file_hashes(*place, "*.safetensors") - unshaped for place in places]
    assert all(held)
    old_models = set().union(*held, (event["hash"] for event in models_made()))

    demo.shell(LEAVER, "cd /silo/state/cache; test -e pixels; fudws withdraw; test ! -e pixels")
    demo.exec(LEAVER, "test", "!", "-e", "/silo/state/solo")
    assert LEAVER in operator("export", "/workspace", "/tmp/model.safetensors", fails=True)
    demo.docker("stop", "optdigits")
    set_setting("connect-wait", 0)
    operator("forget", "/workspace", LEAVER, "--yes")
    after = status()
    assert after["forgotten"] == [{"name": LEAVER, "method": "solo", "verdict": "exact"}]
    assert LEAVER not in after["contributors"] and after["outstanding_deletions"] == ["optdigits"]

    demo.docker("start", "optdigits")
    eventually("the last deletion", lambda: not status()["outstanding_deletions"])
    for project, service, folder in places:
        assert not old_models & file_hashes(project, service, f"{folder} -xdev"), service


def be_blind_to_the_leaver(kit):
    """The model has the very bits that it gets in a federation whose leaver held only noise."""
    volumes = [
        f"--volume={PROJECT}_mnist-images:/mnist:ro",
        f"--volume={kit.folder.parent}/scans:/scans:ro",
    ]
    script = f"""cat >/tmp/settings.toml; mkdir /tmp/data; cp /mnist/*.npz /tmp/data
        cp -r /scans /tmp/data/{NEWCOMER}; python -c {shlex.quote(DRAW_NOISE)}
        fudws init /tmp/noisy --data /tmp/data --settings /tmp/settings.toml >&2
        fudws train /tmp/noisy --rounds {status()["rounds"]} >&2
        fudws forget /tmp/noisy {LEAVER} --yes >&2"""
    assert simulate(volumes, script, "/tmp/noisy")["model"] == status()["model"]


def refuse_a_revoked_key(kit):
    """The leaver's key is revoked. Its silo says so, and is neither restarted nor healthy."""
    assert listed(LEAVER)["state"] == "revoked"
    assert diagnosis(demo, LEAVER) == ["enrolment"]
    eventually("a message", lambda: "has revoked this silo's key" in demo.docker("logs", LEAVER))
    assert demo.docker("logs", LEAVER).count("Dialling") == 1
    demo.exec(LEAVER, "test", "!", "-e", "/silo/state/connected")


def export(kit):
    """The model is exported, and the patient's name is nowhere at the coordinator."""
    operator("export", "/workspace", "/tmp/model.safetensors")
    assert status()["model"] in demo.shell("coordinator", "grep -aoE '[0-9a-f]{64}' /tmp/model.*")
    assert PATIENT in (kit.folder / "state" / "log.jsonl").read_text()
    assert not demo.shell("coordinator", f"grep -rlia {PATIENT} /workspace /tmp || [ $? = 1 ]")
    assert PATIENT not in demo.docker("logs", "coordinator")


STEPS = [
    start_up,
    train_like_simulation,
    keep_the_control_api_private,
    survive_kills,
    refuse_an_unknown_key,
    refuse_a_wrong_ca,
    refuse_an_unapproved_bundle,
    train_with_the_newcomer,
    withdraw_and_forget,
    be_blind_to_the_leaver,
    refuse_a_revoked_key,
    export,
]


def check(scratch):
    os.environ.update(FUDWS_IMAGE=IMAGE, FUDWS_PORT="0")
    kit = Project(f"{PROJECT}-kit", scratch / "kit")
    run_steps(STEPS, kit, [kit.name, demo.name])
