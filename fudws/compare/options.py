"""From a settings file and the command's options to a study. Options win."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fudws.compare.spec import BUILT_IN, EXTRAS, Study
from fudws_core.errors import FudwsError
from fudws_core.settings import Settings, kebab, read_toml
from server_app.run_config import split_names

# Words that stand for a whole list.
WORDS: dict[tuple[str, str], list[str]] = {
    ("methods", "all"): BUILT_IN,
    ("skip", "all"): list(EXTRAS),
    ("skip", "none"): [],
    ("triggers", "none"): [],
}


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {kebab(key): value for key, value in values.items() if value is not None}


def read_study(
    file: Path | None,
    lists: Mapping[str, str | list[str] | None],
    values: Mapping[str, Any],
    settings: Mapping[str, Any],
) -> Study:
    written = read_toml(file) if file else {}
    chosen, variants = written.pop("compare", {}), written.pop("variants", {})
    if not isinstance(chosen, dict):
        raise FudwsError(f"In {file}, `compare` must be a table: [compare].")
    base = Settings.parse(written, file).changed(given(settings))
    if file and base.weights:
        base = base.changed({"weights": str((file.parent / base.weights).resolve())})
    chosen = given(chosen) | given(values)
    for key, typed in given(lists).items():
        texts = [typed] if isinstance(typed, str) else typed
        chosen[key] = [name for text in texts for name in split_names(text)]
    for key, names in chosen.items():
        if isinstance(names, list):
            chosen[key] = [item for name in names for item in WORDS.get((key, str(name)), [name])]
    if not chosen.get("forget"):
        raise FudwsError("Name the domain or silo to forget: --forget NAME.")
    source = f"{file} or the options" if file else "the options"
    study = Study.parse({**chosen, "variants": variants, "settings": base}, source)
    if study.variants and "methods" not in chosen:
        study = study.model_copy(update={"methods": list(study.variants)})
    study.check()
    return study
