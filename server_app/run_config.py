"""`flwr run --run-config`: an operation, its arguments, and any setting. "" means not given."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from fudws_core.settings import Options, Settings, kebab

# Starts the text of an error that is meant for the user, in Flower's account of a failed run.
ERROR_MARK = "fudws: "


def join_names(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def split_names(text: str) -> list[str]:
    """Separated by commas. A name that holds one goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


class RunConfig(Options):
    operation: Literal[
        "demo",
        "init",
        "train",
        "forget",
        "prepare",
        "evaluate",
        "contact",
        "status",
        "export",
    ] = "demo"
    workspace: Path | None = None
    data: Path | None = None
    out: Path | None = None
    names: str = ""
    method: str | None = None
    accept_unverified: bool = False
    allow_missing: bool = False
    keep_classes: bool = False
    solo_only: bool = False
    rounds: int | None = Field(None, ge=0)

    @field_validator("workspace", "data", "out")
    @classmethod
    def must_be_absolute(cls, path: Path) -> Path:
        if not path.is_absolute():
            raise ValueError("give an absolute path, as the SuperLink has its own working folder")
        return path


def declared_keys() -> dict[str, str]:
    """Flower accepts only keys that the app's pyproject.toml declares."""
    return {kebab(name): "" for name in (*RunConfig.model_fields, *Settings.model_fields)}


def read_run_config(values: Mapping[str, Any]) -> tuple[RunConfig, dict[str, Any]]:
    """The operation, and the settings to override."""
    given = {key: value for key, value in values.items() if value != ""}
    own = {kebab(name) for name in RunConfig.model_fields}
    config = RunConfig.parse({k: v for k, v in given.items() if k in own}, "--run-config")
    overrides = {key: value for key, value in given.items() if key not in own}
    if config.operation in ("demo", "init") and config.rounds is not None:
        overrides["rounds"] = config.rounds
    Settings.parse(overrides, "--run-config")
    return config, overrides
