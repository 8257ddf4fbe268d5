"""The figures of docs/segmentation.md: python benchmarks/segmentation.py DATA OUT

It keeps each finished step in OUT, so that a stop loses one.
"""

import argparse
import json
import shutil
from pathlib import Path

from timing.tools import fudws

from fudws_core.audit.verdict import pooled_accuracy
from server_app.workspace import Workspace

LEAVER, ROUNDS, IMAGE_SIZE = "vidir_modern", 20, 64


def trained(folder: Path, data: Path) -> float:
    if not folder.exists():
        settings = folder.with_suffix(".toml")
        settings.write_text(f"rounds = {ROUNDS}\nkeep-solo-models = false\n")
        task = ["--task", "segmentation", "--classes", "background,lesion"]
        fudws(
            "init",
            folder,
            "--data",
            data,
            *task,
            "--image-size",
            IMAGE_SIZE,
            "--settings",
            settings,
        )
    return fudws("train", folder).seconds


def erased(folder: Path, original: Path, method: str) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(original, folder)
    if method == "solo":
        fudws("prepare", folder, "--solo-only")
    surgery = ["--accept-unverified"] * (method == "fudws")
    return fudws("forget", folder, LEAVER, "--method", method, *surgery, "--yes").seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds ham10000")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    sites, out = options.data.resolve() / "ham10000", options.out.resolve()
    # A patient's side of the split follows from their id, so one silo gets the same split.
    (out / "together").mkdir(parents=True, exist_ok=True)
    if not (together := out / "together" / "all").exists():
        together.symlink_to(sites)
    steps = {
        "federated": lambda folder: trained(folder, sites),
        "retrain": lambda folder: erased(folder, out / "federated", "retrain"),
        "solo": lambda folder: erased(folder, out / "federated", "solo"),
        "fudws": lambda folder: erased(folder, out / "federated", "fudws"),
        "pooled": lambda folder: trained(folder, together.parent),
    }
    for name, step in steps.items():
        if not (file := out / f"{name}.json").exists():
            seconds, history = step(out / name), Workspace(out / name).history
            scores = history.scores[history.current.number].values()
            found = {
                "seconds": round(seconds),
                "dice": round(100 * (pooled_accuracy(scores) or 0), 1),
                "held-out": sum(own.images for own in scores),
                "ended by": [record.method for record in history.forgotten.values()],
            }
            file.write_text(json.dumps(found))
        print(name, file.read_text(), flush=True)


if __name__ == "__main__":
    main()
