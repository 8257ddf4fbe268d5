"""One form for every log line: the time in UTC, the level, and the message."""

import logging
import os
import time
from typing import TextIO


def log_with_times(logger: str, stream: TextIO) -> None:
    """Call it after importing Flower, whose own handler gives no times."""
    level = os.environ.get("FLWR_LOG_LEVEL", "INFO").upper() if logger == "flwr" else "INFO"
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler(stream)
    handler.setFormatter(formatter)
    log = logging.getLogger(logger)
    log.handlers, log.propagate = [handler], False
    log.setLevel(level)
