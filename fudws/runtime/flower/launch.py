"""`python -m fudws.runtime.flower.launch RUN PORT SECRET_FILE CA_FILE`: a run's ServerApp.

It claims the task itself, after its imports: a claim lapses unless it is used within 30 seconds.
"""

import sys
from pathlib import Path

from flwr.supercore.constant import TaskType
from flwr.superlink.cli.flwr_serverapp import flwr_serverapp

from fudws.runtime.flower.patches import shorten_pull_backoff
from fudws.runtime.flower.tasks import claim_task


def launch(run: str, port: str, secret_file: str, ca_file: str) -> None:
    shorten_pull_backoff()
    ca, task = Path(ca_file).read_bytes(), TaskType.SERVER_APP
    claim = claim_task(int(port), Path(secret_file).read_text(), ca, task)
    if claim.task.run_id != int(run):
        sys.exit("The run was stopped before its ServerApp started.")
    sys.argv = [
        task,
        f"--runtime-api-address=127.0.0.1:{port}",
        f"--root-certificates={ca_file}",
        f"--token={claim.token}",
    ]
    flwr_serverapp()


if __name__ == "__main__":
    launch(*sys.argv[1:])
