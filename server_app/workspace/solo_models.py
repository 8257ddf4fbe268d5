"""How far each silo's solo model is trained, by its last word. The models stay at the silos."""

from collections.abc import Iterable

from pydantic import TypeAdapter

from fudws_core.files import write_atomically
from fudws_core.methods.schedule import solo_recipe, solo_rounds
from fudws_core.protocol import SoloModel
from fudws_core.records import read_json
from fudws_core.settings import Settings
from server_app.workspace import Workspace

BySilo = dict[str, SoloModel | None]


def read_solo_models(workspace: Workspace) -> BySilo:
    path = workspace.folder / "solo-models.json"
    remedy = "Delete it: the silos will say again which solo models they have."
    stored = read_json(path, BySilo, remedy) if path.exists() else {}
    return stored | workspace.newer_solo_models


def note_solo_model(workspace: Workspace, silo: str, model: SoloModel | None) -> None:
    if (known := read_solo_models(workspace)).get(silo) != model:
        content = TypeAdapter(BySilo).dump_json(known | {silo: model})
        write_atomically(workspace.folder / "solo-models.json", content)


def rounds_due(workspace: Workspace, settings: Settings) -> int:
    history = workspace.history
    if history.has_frozen_backbone:
        return 0
    return solo_rounds(settings, history.created.blueprint.pretrained, history.current.rounds)


def rounds_lacking(
    workspace: Workspace, settings: Settings, silos: Iterable[str]
) -> dict[str, int]:
    """Silo -> the rounds that its solo model still needs, if it needs any."""
    recipe, due = (
        solo_recipe(settings, workspace.history.origin.hash),
        rounds_due(workspace, settings),
    )
    models = read_solo_models(workspace)
    done = {silo: m.rounds for silo, m in models.items() if m and m.recipe == recipe}
    return {silo: due - done.get(silo, 0) for silo in silos if done.get(silo, 0) < due}
