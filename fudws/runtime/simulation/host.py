"""`python -m fudws.runtime.simulation.host FOLDER`: runs the simulation that FOLDER describes.

It imports everything once, and then forks the workers. Nothing may compute with torch before that,
as its threads and CUDA do not survive a fork.
"""

import pkgutil
import sys
import traceback
from contextlib import closing
from pathlib import Path

from fudws.runtime.forking import exit_at_once, importing_for_forks

with importing_for_forks():
    from flwr.app import Context, RecordDict

    from client_app.app import app as client_app
    from fudws.runtime.flower.local_grid import RUN_ID, SERVER_ID, WorkerGrid
    from fudws.runtime.flower.tasks import act_as
    from fudws.runtime.logs import log_with_times
    from fudws.runtime.outcome import describe
    from fudws.runtime.simulation.running import OUTCOME_FILE, SIMULATION_FILE, Simulation
    from fudws.runtime.simulation.workers import Workers
    from fudws_core.files import write_atomically
    from fudws_core.models.build import import_library_of


def host(simulation: Simulation) -> None:
    with importing_for_forks():
        server_app = pkgutil.resolve_name(simulation.server_app)
        import_library_of(simulation.model)
    with closing(Workers(client_app, simulation.workers)) as workers:
        context = Context(RUN_ID, SERVER_ID, {}, RecordDict(), dict(simulation.run_config))
        act_as(context)
        server_app(WorkerGrid(simulation.silos, workers), context)


def main(folder: Path) -> None:
    log_with_times("flwr", sys.stderr)
    failure = ""
    try:
        host(Simulation.model_validate_json((folder / SIMULATION_FILE).read_bytes()))
    except Exception as error:
        traceback.print_exc()
        failure = describe(error)
    write_atomically(folder / OUTCOME_FILE, failure.encode(errors="replace"), durable=False)
    exit_at_once()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
