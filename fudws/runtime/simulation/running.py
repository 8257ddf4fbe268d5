"""A simulated run, as the command sees it. This side imports neither Flower nor torch."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from fudws.runtime.outcome import TICK_SECONDS, run_failed, server_app_died
from fudws.runtime.processes import child, flower_environment, module_command, run_folder
from fudws_core.files import write_atomically
from fudws_core.hardware import cpu_allowance
from fudws_core.records import Record

SIMULATION_FILE, OUTCOME_FILE = "simulation.json", "outcome"


class Simulation(Record):
    # As `module:object`.
    server_app: str
    run_config: dict[str, bool | int | float | str]
    silos: int
    # The network's name, so that its library is imported once and not by each worker.
    model: str

    @property
    def workers(self) -> int:
        return max(1, min(self.silos, cpu_allowance()))


def simulate(simulation: Simulation, log: Path, tick: Callable[[], object]) -> None:
    """Carry the run out, and raise if it failed. If we stop first, so does the run."""
    threads = os.environ.get("OMP_NUM_THREADS") or str(cpu_allowance() // simulation.workers)
    with run_folder() as scratch, log.open("wb") as output:
        write_atomically(
            scratch / SIMULATION_FILE, simulation.model_dump_json().encode(), durable=False
        )
        command = module_command("fudws.runtime.simulation.host", scratch)
        environment = flower_environment(FLWR_HOME=str(scratch), OMP_NUM_THREADS=threads)
        outcome = scratch / OUTCOME_FILE
        with child(command, environment, output, scratch) as host:
            while host.poll() is None and not outcome.exists():
                time.sleep(TICK_SECONDS)
                tick()
            tick()
            if not outcome.exists():
                raise server_app_died(log)
            if failure := outcome.read_text(encoding="utf-8"):
                raise run_failed(failure, log)
