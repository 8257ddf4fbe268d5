"""An exported model's answers for image files."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fudws_core.errors import FudwsError
from fudws_core.exported import load_export
from fudws_core.hardware import cpu_allowance
from fudws_core.images import image_files
from fudws_core.images.decode import decode_image, is_report
from fudws_core.images.description import Description, grey_rule_of
from fudws_core.images.listing import Decoded, Resize
from fudws_core.images.own_samples import read_samples
from fudws_core.images.problems import ImageProblems, ImageRefused
from fudws_core.models.norm import batch_norms, estimate_statistics
from fudws_core.predicted_masks import PredictedMask, places_for, write_masks
from fudws_core.protocol import Blueprint
from fudws_core.records import Record
from fudws_core.tasks.own import load_own_task
from fudws_core.training.batches import inference_batch_size

SAMPLES_AT_ONCE = 64


class Prediction(Record):
    file: str
    # With several labels an image, those more probable than not, joined by bars.
    # None for a task with its own loss, whose `probabilities` are the network's plain outputs.
    label: str | None
    probabilities: dict[str, float]


def read_batches(
    files: Sequence[Path], blueprint: Blueprint, grey: str | None = None
) -> Iterator[tuple[Tensor, list[tuple[int, int]]]]:
    """With each image's own width and height.

    Grey is scaled as given, or as the images' own site says, or as the federation did.
    """
    size, folders = blueprint.image_size, {file.parent for file in files}
    rules = {folder: grey or grey_rule_of(folder) or blueprint.grey for folder in folders}

    def read(file: Path) -> Decoded:
        return decode_image(file, Resize(size, blueprint.interpolation, rules[file.parent]))

    parts = np.array_split(np.array(files), -(-len(files) // inference_batch_size(size)))
    with ThreadPoolExecutor(cpu_allowance()) as pool:
        for part in parts:
            images = list(pool.map(read, part))
            pixels = torch.from_numpy(np.stack([image.pixels for image in images]))
            yield pixels.permute(0, 3, 1, 2), [image.size for image in images]


def without_reports(files: list[Path]) -> list[Path]:
    """A PACS export has them among its images. Given alone, they are an error."""
    return [file for file in files if not is_report(file)] or files


@torch.no_grad()
def predict(
    export: str | Path,
    paths: str | Path | Iterable[str | Path],
    statistics_from: str | Path | None = None,
    trust_code: bool = False,
    grey: str | None = None,
    out: str | Path | None = None,
) -> list[Prediction] | list[PredictedMask]:
    grey = grey and Description.parse({"grey": grey}, "the options").grey
    model, card = load_export(export, trust_code)
    if (blueprint := card.blueprint).has_own_task:
        if statistics_from or grey or out or not trust_code:
            raise FudwsError(
                f"The code '{blueprint.task}' reads this model's samples. If you trust that, add "
                "--trust-code. Leave out the options for images."
            )
        sources = [paths] if isinstance(paths, str | Path) else paths
        return [
            one for source in sources for one in predict_samples(model, blueprint, Path(source))
        ]
    files = without_reports(image_files(paths))
    if statistics_from:
        sample = without_reports(image_files([statistics_from]))
        if not batch_norms(model) or len(sample) < 2:
            raise FudwsError(
                "--statistics-from needs two or more images, and a .safetensors export of a model "
                "with BatchNorm layers. Give those, or leave the option out."
            )
        # Folders hold one class each, and a batch should hold all.
        mixed = [sample[index] for index in np.random.default_rng(0).permutation(len(sample))]
        estimate_statistics(model, (batch for batch, _ in read_batches(mixed, blueprint, grey)))
    batches = read_batches(files, blueprint, grey) if files else []
    outputs = (row for batch, sizes in batches for row in zip(model(batch), sizes, strict=True))
    if blueprint.task == "segmentation":
        places = places_for(files, Path(out) if out else None)
        return write_masks(files, places, outputs, blueprint.classes)
    if out:
        raise FudwsError("This model classifies, and has no masks for --out. Try --csv.")
    pairs = zip(files, outputs, strict=True)
    return [answer_for(str(file), logits, blueprint) for file, (logits, _) in pairs]


def predict_samples(model: nn.Module, blueprint: Blueprint, source: Path) -> list[Prediction]:
    try:
        _, inputs = read_samples(load_own_task(blueprint.task, len(blueprint.classes)), source)
    except ImageRefused as refused:
        raise ImageProblems([refused.at(source)]) from None
    batches = torch.from_numpy(inputs).split(SAMPLES_AT_ONCE) if len(inputs) else ()
    rows = enumerate((row for batch in batches for row in model(batch)), 1)
    return [answer_for(f"{source}, sample {number}", row, blueprint) for number, row in rows]


def answer_for(name: str, logits: Tensor, blueprint: Blueprint) -> Prediction:
    if not blueprint.classifies:
        values, given = logits, []
    elif blueprint.task == "multilabel":
        values, given = logits.sigmoid(), (logits > 0).nonzero()[:, 0].tolist()
    else:
        values, given = logits.softmax(0), [int(logits.argmax())]
    return Prediction(
        file=name,
        label="|".join(blueprint.classes[at] for at in given) if blueprint.classifies else None,
        probabilities=dict(zip(blueprint.classes, values.tolist(), strict=True)),
    )
