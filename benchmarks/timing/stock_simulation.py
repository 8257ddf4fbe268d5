"""`python -m timing.stock_simulation RUN_CONFIG`: the peer, in Flower's simulation on Ray."""

import json
import sys
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from flwr.simulation import run_simulation
from peer import client, server

from fudws.runtime.flower.offline import keep_ray_local
from fudws_core.hardware import cpu_allowance

config, app = json.loads(sys.argv[1]), ServerApp()


@app.main()
def with_run_config(grid: Grid, context: Context) -> None:
    context.run_config = config
    server.app(grid, context)


silos = len(list(Path(config["data"]).iterdir()))
workers = min(silos, cpu_allowance())
cores = cpu_allowance() // workers
backend = {"client_resources": {"num_cpus": cores}, "init_args": {"num_cpus": cores * workers}}
keep_ray_local()
run_simulation(app, client.app, silos, backend_config=backend)
