"""A silo's images as tensors, a batch at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fudws_core.images import Images


def inference_batch_size(image_size: int) -> int:
    return max(8, min(128, 2**19 // image_size**2))


@dataclass(frozen=True)
class Subset:
    """Some rows of a silo's images. Pixels are read only when a batch is asked for."""

    source: Images
    rows: np.ndarray
    device: torch.device
    # Raises once the silo has withdrawn, so that work in progress stops.
    guard: Callable[[], None] = lambda: None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> Tensor:
        """Of all these images. Their masks would be too large, and come only in batches."""
        return torch.from_numpy(self.source.labels_or_targets[self.rows])

    @property
    def ids(self) -> np.ndarray:
        return self.source.ids[self.rows]

    @property
    def groups(self) -> np.ndarray:
        return self.source.groups[self.rows]

    def where(self, selection: np.ndarray) -> "Subset":
        return replace(self, rows=self.rows[selection])

    def shuffled(self) -> "Subset":
        return self.where(torch.randperm(len(self)).numpy())

    def sample(self, count: int) -> "Subset":
        return self.where(torch.randperm(len(self))[:count].numpy())

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """uint8 images and targets, in even batches, so that no last image is left on its own."""
        if not len(self):
            return
        count = max(1, min(math.ceil(len(self) / size), len(self) // 2))
        for rows in np.array_split(self.rows, count):
            self.guard()
            images = torch.from_numpy(np.asarray(self.source.pixels[rows])).to(self.device)
            masks = self.source.masks
            targets = (
                self.source.labels_or_targets[rows]
                if masks is None
                else masks[rows].astype(np.int64)
            )
            images = images.permute(0, 3, 1, 2) if images.dtype == torch.uint8 else images
            yield images, torch.from_numpy(np.asarray(targets)).to(self.device)

    @property
    def image_size(self) -> int:
        """For other samples, that of an image with as many values."""
        return math.ceil(math.sqrt(math.prod(self.source.pixels.shape[1:]) / 3))

    def for_inference(self) -> Iterator[tuple[Tensor, Tensor]]:
        """In batches that suit a pass without gradients."""
        return self.batches(inference_batch_size(self.image_size))

    def inputs(self) -> Iterator[Tensor]:
        return (images for images, _ in self.for_inference())

    def at_least_two(self) -> "Subset":
        """BatchNorm cannot learn from a batch of one."""
        return self if len(self) > 1 else replace(self, rows=self.rows.repeat(2))


def augment(images: Tensor, kind: str) -> Tensor:
    """Shift each image by up to a sixteenth of its side, repeating its edge."""
    if kind == "none":
        return images
    count, channels, size, _ = images.shape
    reach = max(1, round(size / 16))
    offsets = torch.randint(-reach, reach + 1, (2, count, 1))
    rows, columns = (offsets + torch.arange(size)).clamp(0, size - 1)
    if kind == "shift-flip":
        columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    starts = torch.arange(count)[:, None] * size + rows
    positions = (starts[:, :, None] * size + columns[:, None, :]).flatten().to(images.device)
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, positions)
    return pixels.view(count, size, size, channels).permute(0, 3, 1, 2)


def augment_batch(images: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
    """A mask moves with its image. The samples of the user's own task stay as they are."""
    if images.dtype != torch.uint8:
        return images, targets
    if targets.shape[1:] != images.shape[2:]:
        return augment(images, kind), targets
    moved = augment(torch.cat([images, targets[:, None].to(images.dtype)], 1), kind)
    return moved[:, :-1], moved[:, -1].long()
