"""`python -m fudws_cli.coordinator.launch RUN PORT SECRET_FILE CA_FILE`: a run's ServerApp.

It claims the task itself, after its imports: a claim lapses unless it is used within 30 seconds.
"""

import sys
from pathlib import Path

from flwr.supercore.constant import TaskType
from flwr.superlink.cli.flwr_serverapp import flwr_serverapp

from fudws_cli.patches import shorten_pull_backoff
from fudws_cli.runtime import claim_task


def launch(run: int, port: int, secret: Path, ca: Path) -> None:
    claim = claim_task(port, secret.read_text(), ca.read_bytes(), TaskType.SERVER_APP)
    if claim.task.run_id != run:
        sys.exit("Another program on this machine has started or stopped a run on the SuperLink.")
    shorten_pull_backoff()
    sys.argv = [
        "flwr-serverapp",
        f"--runtime-api-address=127.0.0.1:{port}",
        f"--root-certificates={ca}",
        f"--token={claim.token}",
    ]
    flwr_serverapp()


if __name__ == "__main__":
    launch(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
