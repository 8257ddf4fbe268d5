"""Loads its images and builds its model for each message, as the quickstart does."""

from pathlib import Path

import torch
import torch.nn.functional as F
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from fudws_core.models.build import build_model
from fudws_core.protocol import Blueprint
from fudws_core.settings import Settings
from fudws_core.training.recipe import Recipe

app = ClientApp()


def set_up(message: Message, context: Context, split: str) -> tuple[nn.Module, Recipe, DataLoader]:
    config = message.content["config"]
    blueprint = Blueprint.model_validate_json(config["blueprint"])
    settings = Settings.model_validate_json(config["settings"])
    model = build_model(blueprint)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    folder = sorted(Path(config["data"]).iterdir())[context.node_config["partition-id"]]
    size = (blueprint.image_size, blueprint.image_size)
    transform = transforms.Compose([transforms.Resize(size), transforms.PILToTensor()])
    images = datasets.ImageFolder(folder / split, transform)
    loader = DataLoader(images, settings.batch_size, shuffle=split == "train")
    return model, Recipe(settings, blueprint, model), loader


@app.train()
def train(message: Message, context: Context) -> Message:
    model, recipe, loader = set_up(message, context, "train")
    settings, rate = recipe.settings, recipe.rate(message.content["config"]["server-round"])
    optimizer = torch.optim.SGD(
        model.parameters(), rate, settings.momentum, weight_decay=settings.weight_decay
    )
    model.train()
    for images, labels in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
        optimizer.step()
    arrays = ArrayRecord(model.state_dict())
    traffic = message.content["arrays"].count_bytes() + arrays.count_bytes()
    metrics = MetricRecord({"num-examples": len(loader.dataset), "bytes": traffic})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    model, _, loader = set_up(message, context, "test")
    with torch.no_grad():
        right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)
    count, traffic = len(loader.dataset), message.content["arrays"].count_bytes()
    metrics = MetricRecord({"num-examples": count, "accuracy": right / count, "bytes": traffic})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
