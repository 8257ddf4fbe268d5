"""Tiny sites with several labels an image: each class lights up a stripe of its own."""

import numpy as np
from segmented import save

FINDINGS = ["<edema>", "mass", "nodule"]


def joined(own):
    return "|".join(name for name, has in zip(FINDINGS, own, strict=True) if has) or "No Finding"


def write_labelled_site(folder, seed=0, count=60, header="file,labels", cells=joined):
    random, lines = np.random.default_rng(seed), [header]
    for number, own in enumerate(random.random((count, len(FINDINGS))) < 0.4):
        image = random.integers(0, 90, (16, 16, 3), np.uint8)
        for position in np.flatnonzero(own):
            image[1 + 5 * position : 5 + 5 * position, :, position] += 150
        save(image, folder / "images" / f"scan{number}.png")
        lines += [f"scan{number}.png,{row}" for row in cells(own).split("\n")]
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder
