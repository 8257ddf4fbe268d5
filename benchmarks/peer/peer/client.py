"""Loads its images and builds its model for each message, as the quickstart does."""

from pathlib import Path

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch.utils.data import DataLoader

from fudws_core.training.recipe import Recipe
from peer import task

app = ClientApp()


def set_up(message: Message, context: Context, split: str) -> tuple[Recipe, DataLoader]:
    recipe = task.build(config := message.content["config"])
    recipe.model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    site = sorted(Path(config["data"]).iterdir())[context.node_config["partition-id"]]
    return recipe, task.load(recipe, site, split)


@app.train()
def train(message: Message, context: Context) -> Message:
    recipe, loader = set_up(message, context, "train")
    task.train(recipe, loader, message.content["config"]["server-round"])
    arrays = ArrayRecord(recipe.model.state_dict())
    traffic = message.content["arrays"].count_bytes() + arrays.count_bytes()
    metrics = MetricRecord({"num-examples": len(loader.dataset), "bytes": traffic})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    recipe, loader = set_up(message, context, "test")
    traffic, accuracy = message.content["arrays"].count_bytes(), task.accuracy(recipe.model, loader)
    # Every site counts alike in the mean.
    metrics = MetricRecord({"num-examples": 1, "accuracy": accuracy, "bytes": traffic})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
