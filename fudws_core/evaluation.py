"""Accuracy on a silo's held-out images."""

import torch
from torch import Tensor, nn

from fudws_core.batches import Subset
from fudws_core.protocol import Scores


@torch.no_grad()
def logits_of(model: nn.Module, images: Subset) -> Tensor:
    model.eval()
    return torch.cat([model(batch).float().cpu() for batch in images.inputs()])


def score(logits: Tensor, labels: Tensor) -> Scores:
    """Balanced accuracy is the mean recall of the classes that are present."""
    right = (logits.argmax(1) == labels).double()
    counts = labels.bincount()
    recalls = labels.bincount(right)[counts > 0] / counts[counts > 0]
    return Scores(
        images=len(labels), accuracy=right.mean().item(), balanced_accuracy=recalls.mean().item()
    )


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The true class's logit minus the best other one."""
    true = logits.gather(1, labels[:, None])[:, 0]
    return true - logits.scatter(1, labels[:, None], -torch.inf).amax(1)
