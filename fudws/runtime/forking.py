"""Forks of a process that has imported torch, which saves each of them seconds."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NoReturn


@contextmanager
def importing_for_forks() -> Iterator[None]:
    """Imports make many objects and little garbage, so collecting would only slow them."""
    gc.disable()
    # Lets a library look for a GPU on import without starting CUDA before the fork.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    try:
        yield
    finally:
        # The collector would otherwise touch, and so copy, all of them in every fork.
        gc.freeze()
        gc.enable()


def fork(work: Callable[[Connection], None]) -> tuple[BaseProcess, Connection]:
    """Run `work` in a child that has our imports and ends with us. Returns a pipe to it."""

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.kill(os.getpid(), signal.SIGTERM)

    def main() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        # That check finds a GPU even when its driver is too old to use.
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        threading.Thread(target=end_with_parent, daemon=True).start()
        work(theirs)

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    theirs.close()
    return process, ours


def exit_at_once() -> NoReturn:
    """Python takes half a second to take torch apart, and the system does it faster."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
