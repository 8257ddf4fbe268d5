"""Tiny sites for segmentation: a bright box on noise, and its mask."""

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 40, 24


def draw_pair(random, classes=2):
    image = random.integers(0, 90, (HEIGHT, WIDTH, 3), np.uint8)
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for position in range(1, classes):
        top, left = random.integers(2, 10), random.integers(2, 6) + 18 * (position - 1)
        mask[top : top + 11, left : left + 13] = position
        image[mask == position, position - 1] += 150
    return image, mask


def save(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path)


def write_site(folder, seed=0, count=6, image="images/{}.png", mask="masks/{}.png", classes=2):
    random = np.random.default_rng(seed)
    for number in range(count):
        for pattern, array in zip((image, mask), draw_pair(random, classes), strict=True):
            save(array, folder / pattern.format(f"scan{number}"))
    return folder
