"""Training as a quickstart does it, with ImageFolder, DataLoader and float32. Both peers run this.

It gets our network, optimiser, learning rates and augmentation.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from fudws_core.models.build import build_model
from fudws_core.protocol import Blueprint
from fudws_core.settings import Settings
from fudws_core.training.batches import augment
from fudws_core.training.recipe import Recipe


def build(config: Mapping[str, str]) -> Recipe:
    blueprint = Blueprint.model_validate_json(config["blueprint"])
    settings = Settings.model_validate_json(config["settings"])
    return Recipe(settings, blueprint, build_model(blueprint), config["head"])


def load(recipe: Recipe, site: Path, split: str) -> DataLoader:
    size, classes = recipe.blueprint.image_size, recipe.blueprint.classes
    transform = transforms.Compose([transforms.Resize((size, size)), transforms.PILToTensor()])
    # A site may lack classes, so its folders' positions are not the model's.
    images = datasets.ImageFolder(
        site / split, transform, lambda folder: classes.index(images.classes[folder])
    )
    return DataLoader(images, recipe.settings.batch_size, shuffle=split == "train")


def train(recipe: Recipe, loader: DataLoader, number: int) -> None:
    model, settings = recipe.model, recipe.settings
    suited = recipe.suited_to(model.state_dict(), len(loader.dataset))
    optimizer = suited.optimizer(suited.rate(number))
    recipe.set_training_mode()
    for images, labels in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(augment(images, settings.augment)), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
        optimizer.step()


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader) -> float:
    model.eval()
    right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)
    return right / len(loader.dataset)
