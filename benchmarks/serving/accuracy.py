"""Each site's accuracy after federated training, against training on the pooled images."""

from pathlib import Path
from statistics import mean

import torch
from pydantic import BaseModel
from timing.tools import fudws, init

from fudws_core.methods.base import ModelVersion
from fudws_core.models.build import build_model
from fudws_core.tasks.classification import Classification
from fudws_core.weights import unpack
from server_app.workspace import Workspace
from serving.cases import CASES, MODELS, Site, deal, pooled, write_folders

ROUNDS = {"resnet18": 10, "small-cnn": 30}
BySite = dict[str, float]


class Served(BaseModel):
    ours: BySite
    ours_before_head: BySite
    pooled: BySite
    pooled_before_head: BySite

    @property
    def reference(self) -> BySite:
        return max(self.pooled, self.pooled_before_head, key=lambda own: mean(own.values()))


@torch.no_grad()
def score(
    workspace: Workspace, model: ModelVersion, sites: dict[str, Site], measure: str
) -> BySite:
    network, found = build_model(workspace.blueprint), {}
    network.load_state_dict(unpack(workspace.load(model)))
    for name, site in sites.items():
        images = torch.from_numpy(site.pixels[site.is_test]).permute(0, 3, 1, 2)
        logits = torch.cat([network(batch) for batch in images.split(64)])
        scores = Classification.scores(logits, torch.from_numpy(site.labels[site.is_test]))
        found[name] = getattr(scores, measure)
    return found


def measure(name: str, network: str, data: Path, scratch: Path, seed: int) -> Served:
    case, found = CASES[name], {}
    settings = {**MODELS[network], "rounds": ROUNDS[network], "keep_solo_models": False}
    sites, classes = deal(case, data, scratch / "cache", settings["image_size"], seed)
    for title, dealt in (("ours", sites), ("pooled", pooled(sites))):
        images = write_folders(dealt, classes, scratch / f"{title}-images")
        fudws("train", folder := init(scratch / title, images, seed=seed, **settings))
        workspace = Workspace(folder)
        assert workspace.blueprint.classes == classes
        model = workspace.history.current
        for key, one in (
            (title, model),
            (f"{title}_before_head", workspace.history.body_of(model)),
        ):
            found[key] = score(workspace, one, sites, case.measure)
    return Served(**found)
