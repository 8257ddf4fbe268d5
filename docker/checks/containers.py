"""Running commands, and Compose projects."""

import os
import secrets
import shlex
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMAGE = "fudws-e2e"
PROJECT = f"fudws-e2e-{secrets.token_hex(3)}"
COMPOSE = shlex.split(os.environ.get("COMPOSE", "docker compose"))
# Who owns a hospital's folder. Never root.
USER = f"{os.getuid() or 10001}:{os.getgid() or 10001}"
PATIENCE = 300


def run(*command, fails=False, errors=False, **options):
    """Returns standard output, and with `errors` standard error too."""
    options = {"input": "", "timeout": 3 * PATIENCE, **options}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert bool(done.returncode) == fails, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + (done.stderr if errors or fails else "")


def eventually(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"Waited in vain for this: {what}"
        time.sleep(1)


class Project:
    def __init__(self, name, folder):
        self.command = [*COMPOSE, "--project-name", name, "--project-directory", folder]
        self.name, self.folder = name, folder

    def __call__(self, *arguments, **options):
        return run(*self.command, *arguments, **options)

    def container(self, service):
        return f"{self.name}-{service}-1"

    def docker(self, action, service):
        return run("docker", action, self.container(service), errors=True)

    def exec(self, service, *command, **options):
        return run("docker", "exec", "-i", self.container(service), *command, **options)

    def shell(self, service, script, **options):
        return self.exec(service, "bash", "-euc", script, **options)


def run_steps(steps, subject, projects):
    """Whatever happens, the projects' containers, networks and volumes go."""
    try:
        for step in steps:
            started = time.monotonic()
            step(subject)
            print(f"ok ({time.monotonic() - started:3.0f} s) {step.__doc__}", flush=True)
    except BaseException:
        for project in projects:
            subprocess.run([*COMPOSE, "--project-name", project, "logs", "--tail=25"], cwd="/")
        raise
    finally:
        for project in projects:
            down = ["--project-name", project, "--progress=quiet", "down", "-v", "-t", "0"]
            subprocess.run([*COMPOSE, *down], cwd="/")
