"""The network and the images behind the fixtures of format 1. Neither may ever change."""

import numpy as np
from torch import nn

CLASSES = ["bar", "dot", "post"]
SIZES = {"east": 1700, "north": 1700, "south": 100, "west": 100, "centre": 100}


def network(num_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 48), nn.ReLU(), nn.Linear(48, num_classes))


def draw(site):
    """Faint shapes in noise, with some wrong labels for the network to memorise."""
    # Unlike numpy's newer generators, RandomState promises the same numbers in every release.
    random = np.random.RandomState(list(SIZES).index(site))
    labels = np.arange(SIZES[site]) % 3
    images = random.randint(0, 2, (len(labels), 8, 8, 3)) * 150
    images[labels == 0, 3:5, :] += 100
    images[labels == 1, 2:6, 2:6] += 100
    images[labels == 2, :, 3:5] += 100
    wrong = random.rand(len(labels)) < 0.3
    return images.astype(np.uint8), np.where(wrong, random.randint(0, 3, len(labels)), labels)


def write_sites(folder):
    folder.mkdir(parents=True)
    for site in SIZES:
        images, labels = draw(site)
        np.savez(folder / f"{site}.npz", images=images, labels=labels, classes=CLASSES)
