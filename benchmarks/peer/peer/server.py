"""Stock FedAvg. It writes the time of each round's end, its accuracy and its traffic."""

import json
import time
from pathlib import Path

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from fudws_core.weights import unpack
from server_app.workspace import Workspace

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    workspace, rounds = (
        Workspace(Path(context.run_config["workspace"])),
        context.run_config["rounds"],
    )
    history, ends = workspace.history, []
    config = {
        "data": context.run_config["data"],
        "blueprint": workspace.blueprint.model_dump_json(),
        "settings": workspace.read_settings().model_dump_json(),
        "head": workspace.head,
    }
    silos = len(history.silos)
    result = FedAvg(
        min_train_nodes=silos, min_evaluate_nodes=silos, min_available_nodes=silos
    ).start(
        grid,
        ArrayRecord(unpack(workspace.load(history.origin))),
        rounds,
        train_config=ConfigRecord(config),
        evaluate_config=ConfigRecord(config),
        evaluate_fn=lambda *_: ends.append(time.time()),
    )
    if file := context.run_config.get("model"):
        torch.save(result.arrays.to_torch_state_dict(), file)
    trained, scored = result.train_metrics_clientapp, result.evaluate_metrics_clientapp
    measured = {
        "ends": ends[1:],
        "bytes": trained[rounds]["bytes"] + scored[rounds]["bytes"],
        "accuracies": [scored[number]["accuracy"] for number in sorted(scored)],
    }
    Path(context.run_config["out"]).write_text(json.dumps(measured))
