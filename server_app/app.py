"""The ServerApp: one Flower run is one operation."""

from pathlib import Path
from typing import Any

import torch
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fudws_core.errors import FudwsError, explain
from fudws_core.hardware import keep_freed_memory
from fudws_core.methods.table import REBUILDING
from fudws_core.settings import Settings
from server_app import demo, operations
from server_app.run_config import ERROR_MARK, RunConfig, read_run_config, split_names
from server_app.strategy import UnlearningStrategy, log
from server_app.workspace import Busy, Workspace
from server_app.workspace.create import create_from_data
from server_app.workspace.exports import check_exportable, export
from server_app.workspace.requests import only_deletions_remain, submit, unfinished
from server_app.workspace.status import read_status

CHOICES = {"method", "accept_unverified", "allow_missing", "keep_classes"}

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    # Averaging is bound by memory, and in simulation the cores belong to the silos.
    torch.set_num_threads(1)
    keep_freed_memory()
    try:
        config, overrides = read_run_config(context.run_config)
        workspace = open_workspace(config, overrides)
        if config.operation not in ("init", "status"):
            operate(grid, workspace, config)
        # An erasure can take a class away, and does not reach logs.
        unlogged = set() if config.operation in ("init", "status") else {"classes"}
        status = read_status(workspace).model_dump_json(indent=2, exclude=unlogged)
        log.info("%s: %s", workspace.folder, status)
    except (FudwsError, OSError) as error:
        raise FudwsError(ERROR_MARK + explain(error)) from None


def required(path: Path | None, key: str) -> Path:
    if path is None:
        raise FudwsError(
            f"This operation needs {key}. Add it to --run-config, as an absolute path."
        )
    return path


def open_workspace(config: RunConfig, overrides: dict[str, Any]) -> Workspace:
    # `fudws demo` makes the workspace first, to follow its ledger, and names the leaver.
    if config.operation == "demo" and not config.names:
        return demo.create_demo(config.workspace, overrides)
    folder = required(config.workspace, "workspace")
    if config.operation == "init":
        settings = Settings.parse(overrides, "--run-config")
        return create_from_data(folder, settings, required(config.data, "data"))
    return Workspace(folder, overrides)


def operate(grid: Grid, workspace: Workspace, config: RunConfig) -> None:
    strategy = UnlearningStrategy(grid, workspace, config.operation)
    names = split_names(config.names)
    choices = config.model_dump(include=CHOICES)
    # Without names or choices, `forget` takes up what is pending.
    asks = names or any(choices.values()) or not unfinished(workspace)
    if (
        config.operation == "forget"
        and asks
        and not only_deletions_remain(workspace, names, config.method)
    ):
        submit(workspace, names, **choices)
    try:
        with workspace.writing():
            dispatch(strategy, config, names, choices)
    except Busy:
        if config.operation != "forget":
            raise
        log.info("The request is accepted. The operation that is running will carry it out.")


def dispatch(
    strategy: UnlearningStrategy, config: RunConfig, names: list[str], choices: dict[str, Any]
) -> None:
    workspace, wait = strategy.workspace, strategy.settings.connect_wait
    match config.operation:
        case "demo":
            operations.train(strategy, None)
            for method in [config.method] if config.method else demo.METHODS:
                # A surgery that gave way to an exact route has left nothing to do.
                if all(
                    erasure.verdict != "exact" for erasure in workspace.history.erasures.values()
                ):
                    # Recovery alone wipes this model's memory, so no test could vouch for a cut.
                    asked: dict[str, Any] = {
                        "method": method,
                        "accept_unverified": method not in REBUILDING,
                    }
                    submit(workspace, names or [demo.LEAVER], **choices | asked)
                    operations.forget(strategy)
        case "train":
            operations.train(strategy, config.rounds)
        case "evaluate":
            operations.train(strategy, 0)
        case "forget":
            operations.forget(strategy)
        case "prepare":
            operations.prepare(strategy, names, config.solo_only)
        case "contact":
            operations.contact(strategy, wait=0)
        case "export":
            check_exportable(workspace, out := required(config.out, "out"))
            answered = operations.contact(strategy, wait)
            check_exportable(workspace, out)
            silent = sorted(set(strategy.history.remaining) - set(answered))
            if silent and not config.allow_missing:
                raise FudwsError(
                    f"Cannot ask {', '.join(silent)} about withdrawals and removed images, so the "
                    "model may hold what it should not. `fudws silo list` shows why. Try again "
                    "when they are back, or add --allow-missing."
                )
            export(workspace, out, not_asked=silent)
