"""How a run ended, in words for whoever started it."""

from pathlib import Path

from fudws_core.errors import FudwsError
from server_app.run_config import ERROR_MARK

# How often a command looks for news of its run.
TICK_SECONDS = 0.05
CARRY_ON = "Run the command again to carry on from the last finished round."


def server_app_died(log: Path) -> FudwsError:
    return FudwsError(f"The ServerApp has died. {log} says why. {CARRY_ON}")


def run_failed(details: str, log: Path) -> FudwsError:
    """`details` holds the text of the exception that ended the ServerApp."""
    _, mark, message = details.partition(ERROR_MARK)
    return FudwsError(message if mark else f"The run failed: {details}\n{log} says why. {CARRY_ON}")
