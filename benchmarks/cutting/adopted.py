"""Surgery on models that the stock Flower app in benchmarks/peer trained, with backdoors.

Retrain is that app again, without the leaver. Both models' later rounds are those of `fudws train`.
"""

from pathlib import Path

import numpy as np
import torch
from serving.cases import Site, write_folders
from timing.rounds import simulate_peer
from timing.tools import fudws, init

from cutting.records import Figures, Forgetting
from fudws.compare.bench.images import SeedImages
from fudws.compare.silo_steps.triggers import TRIGGERS, plant
from fudws.compare.spec import Study
from fudws_core.audit.membership import share_below
from fudws_core.models.build import build_model
from fudws_core.settings import Settings
from fudws_core.tasks.classification import Classification
from fudws_core.weights import unpack
from server_app.workspace import Workspace, events

RESNET = {"model": "resnet18", "pretrained": True, "image_size": 64, "rounds": 10}
# Name -> data, leaver, images a site, settings. The first has BatchNorm and an unknown origin.
CASES = {
    "peer-digits": ("digits", "svhn", 1000, {"image_size": 28, "norm": "batch"}),
    "peer-office": ("office_caltech10", "amazon", 400, RESNET),
}
LATER_ROUNDS = 10
Sites = dict[str, Site]


def deal(study: Study, seed: int, cache: Path) -> tuple[Sites, list[str]]:
    images, sites = SeedImages(study, seed, cache), {}
    for site, share in images.shares.items():
        pixels, labels = np.array(share.images.pixels[share.rows]), share.images.labels[share.rows]
        if site in study.forget:
            plant(pixels, labels, np.flatnonzero(~share.held_out), study.triggers, 0.2, target=0)
        sites[site] = Site(pixels, labels, share.held_out)
    return sites, images.classes


def train_and_adopt(data: Path, remaining: Path, settings: dict[str, object]) -> Path:
    """Only the remaining sites' images come with the adopted model."""
    start = init(data.with_name(f"{data.name}-start"), data, **settings)
    weights, rounds = data.with_suffix(".pt"), Settings(**settings).rounds
    files = {"workspace": start, "data": data, "out": data.with_suffix(".json"), "model": weights}
    simulate_peer({**{key: str(path) for key, path in files.items()}, "rounds": rounds})
    trainers = ",".join(site.name for site in data.iterdir())
    # Another seed, so that the random origin is not the peer's.
    adoption = {"weights": str(weights), "trained_by": trainers, "seed": settings["seed"] + 100}
    return init(data.with_name(f"{data.name}-adopted"), remaining, **settings | adoption)


@torch.no_grad()
def figures_of(folder: Path, sites: Sites, leaver: str) -> Figures:
    workspace = Workspace(folder)
    model = build_model(workspace.blueprint)
    model.load_state_dict(unpack(workspace.load(workspace.history.current)))

    def logits(pixels: np.ndarray) -> torch.Tensor:
        return torch.cat([model(b) for b in torch.from_numpy(pixels).permute(0, 3, 1, 2).split(64)])

    def margins(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return Classification.membership_scores(logits(pixels), torch.from_numpy(labels)).numpy()

    def share_of_target(pixels: np.ndarray) -> float:
        return (logits(pixels).argmax(1) == 0).float().mean().item()

    def side(site: Site, is_test: bool) -> tuple[np.ndarray, np.ndarray]:
        return site.pixels[site.is_test == is_test], site.labels[site.is_test == is_test]

    retained = [margins(*side(site, True)) for name, site in sites.items() if name != leaver]
    sides = side(sites[leaver], False), side(sites[leaver], True)
    members, others = ((x[y != 0], y[y != 0]) for x, y in sides)
    unstamped = share_of_target(others[0])
    return Figures(
        accuracy=(np.concatenate(retained) > 0).mean(),
        leaver_accuracy=(margins(*sides[1]) > 0).mean(),
        auc=share_below(margins(*members), margins(*others)).mean(),
        patch=share_of_target(TRIGGERS["patch"](others[0])) - unstamped,
        blend=share_of_target(TRIGGERS["blend"](others[0])) - unstamped,
    )


def measure(name: str, data: Path, scratch: Path, seed: int) -> Forgetting:
    source, leaver, most, settings = CASES[name]
    settings = {**settings, "seed": seed, "keep_solo_models": False}
    study = Study(
        data=str(data / source), forget=[leaver], max_images=most, settings=Settings(**settings)
    )
    sites, classes = deal(study, seed, scratch / "cache")
    staying = {name: site for name, site in sites.items() if name != leaver}
    remaining = write_folders(staying, classes, scratch / "remaining")
    ours = train_and_adopt(write_folders(sites, classes, scratch / "all"), remaining, settings)
    retrain = train_and_adopt(remaining, remaining, settings)

    found = {"original": figures_of(ours, sites, leaver)}
    fudws("forget", ours, leaver, "--method", "fudws", "--yes")
    workspace = Workspace(ours)
    steps = [entry.event for entry in workspace.ledger.entries]
    for title, folder in (("ours", ours), ("retrain", retrain)):
        found[title] = figures_of(folder, sites, leaver)
        fudws("train", folder, "--rounds", LATER_ROUNDS)
        found[f"{title}_later"] = figures_of(folder, sites, leaver)
    return Forgetting(
        method=workspace.history.forgotten[leaver].method,
        rounds=sum(isinstance(step, events.Round) and bool(step.silos) for step in steps),
        **found,
    )
