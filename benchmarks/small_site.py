"""How each `norm` setting serves a small site whose images have another tint.

python benchmarks/small_site.py DIGITS/svhn.npz
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
from timing.tools import fudws, init

from server_app.workspace import Workspace
from server_app.workspace.status import read_status

TRAINING_IMAGES = {"large-1": 1200, "large-2": 1200, "large-3": 1200, "small": 150}
TEST_IMAGES = 400


def write_sites(source: Path, folder: Path) -> Path:
    folder.mkdir()
    with np.load(source) as archive:
        images, labels, classes = archive["images"], archive["labels"], archive["classes"]
    start = 0
    for name, count in TRAINING_IMAGES.items():
        rows = slice(start, start := start + count + TEST_IMAGES)
        pixels = images[rows]
        if name == "small":  # pale and pink, like another laboratory's stain
            pixels = (pixels * np.array([0.25, 0.4, 0.3]) + [190, 90, 160]).astype(np.uint8)
        test = np.arange(len(pixels)) >= count
        np.savez(folder / name, images=pixels, labels=labels[rows], classes=classes, test=test)
    return folder


def main(source: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data = write_sites(source, Path(scratch) / "data")
        for norm in ("batch", "per-silo", "group"):
            folder = init(Path(scratch) / norm, data, norm=norm, image_size=28, rounds=20)
            fudws("train", folder)
            sites = {
                name: s.accuracy for name, s in read_status(Workspace(folder)).accuracy.items()
            }
            worst = min(sites, key=sites.__getitem__)
            print(f"{norm}: mean {mean(sites.values()):.1%}, worst {worst} {sites[worst]:.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
