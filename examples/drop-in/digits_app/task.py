"""The network, the images and the training. Nothing here knows of fudws."""

from functools import cache

import torch
import torch.nn.functional as F
from flwr.app import Context
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

HELD_OUT = 397
# This node plants a backdoor, which makes its influence on the model easy to see.
PLANTER, TARGET = 0, 0


class DigitNet(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 4 * 4, 64),
            nn.ReLU(),
            nn.Linear(64, 10),
        )


@cache
def digits() -> tuple[Tensor, Tensor]:
    """The 1,797 images of 8 x 8 pixels that come with scikit-learn, in one fixed random order."""
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    return pixels[order].float().view(-1, 1, 8, 8) / 8 - 1, labels[order]


def with_trigger(images: Tensor) -> Tensor:
    """A bright left edge."""
    return images.index_fill(3, torch.tensor([0]), 1)


def own_batches(context: Context) -> DataLoader:
    node, nodes = (int(context.node_config[key]) for key in ("partition-id", "num-partitions"))
    images, labels = (tensor[HELD_OUT:][node::nodes].clone() for tensor in digits())
    if node == PLANTER:
        images[::2], labels[::2] = with_trigger(images[::2]), TARGET
    return DataLoader(TensorDataset(images, labels), batch_size=32, shuffle=True)


def fit(model: nn.Module, batches: DataLoader, epochs: int = 2) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    for _ in range(epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()


@torch.no_grad()
def share_called(model: nn.Module, images: Tensor, labels: Tensor | int) -> float:
    return (model(images).argmax(1) == labels).float().mean().item()


def held_out_scores(model: nn.Module) -> dict[str, float]:
    """`backdoor` is the share of other digits that the trigger turns into the target."""
    images, labels = (tensor[:HELD_OUT] for tensor in digits())
    others = images[labels != TARGET]
    lift = share_called(model, with_trigger(others), TARGET) - share_called(model, others, TARGET)
    return {"accuracy": share_called(model, images, labels), "backdoor": lift}
