"""Flower's own `flwr run`, on a SuperLink that ends with it."""

import subprocess
from contextlib import suppress

import psutil

from fudws.runtime.processes import flower_environment, free_port


def flwr_run(app, home, run_config, *options):
    """Returns what it printed. It exits with 0 even if the run fails."""
    environment = flower_environment(
        FLWR_HOME=str(home), FLWR_LOCAL_SUPERLINK_HTTP_API_PORT=str(free_port())
    )
    command = ["flwr", "run", app, "--stream", "--run-config", run_config, *options]
    try:
        output = subprocess.check_output(
            command, env=environment, stderr=subprocess.STDOUT, text=True, timeout=900
        )
    finally:
        # `flwr run` leaves its SuperLink running.
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("FLWR_HOME") == str(home):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    print(output)  # pytest shows it if the test fails
    return output
