"""The two export formats, and reading them back."""

import io
import json
import zipfile
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from fudws_core.audit.verdict import Verdict
from fudws_core.errors import FudwsError
from fudws_core.images import RESIZE
from fudws_core.models.build import build_model, is_user_model
from fudws_core.protocol import Blueprint, Record
from fudws_core.weights import unpack

FORMAT = 1
CARD = "fudws"


class Card(Record):
    """What an export says about itself."""

    format: int = FORMAT
    blueprint: Blueprint
    # The model's hash in the ledger.
    model: str
    seed: int
    forgotten: dict[str, Verdict]


class AnySize(nn.Module):
    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network, self.size = network, size

    def forward(self, images: Tensor) -> Tensor:
        """At the model's own size, resizing changes nothing."""
        size = (self.size, self.size)
        return self.network(F.interpolate(images.float(), size, mode="bilinear", antialias=True))


def as_safetensors(card: Card, blob: bytes) -> bytes:
    blueprint = card.blueprint
    preprocessing = {
        "image_size": blueprint.image_size,
        "resize": RESIZE,
        "formula": "(RGB / 255 - mean) / std",
        "mean": blueprint.mean,
        "std": blueprint.std,
    }
    metadata = {
        CARD: card.model_dump_json(),
        "classes": json.dumps(blueprint.classes),
        "preprocessing": json.dumps(preprocessing),
    }
    return safetensors.torch.save(unpack(blob), metadata)


def as_program(card: Card, blob: bytes) -> bytes:
    network, size = build_model(card.blueprint), card.blueprint.image_size
    network.load_state_dict(unpack(blob))
    example = torch.zeros(2, 3, size + 3, size + 5, dtype=torch.uint8)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    try:
        module = AnySize(network, size).eval()
        program = torch.export.export(module, (example,), dynamic_shapes=(free,))
    except Exception as error:  # it traces the user's own code, and can fail in many ways
        raise FudwsError(
            f"torch.export cannot trace '{card.blueprint.model}' ({type(error).__name__}). "
            "Export to .safetensors instead."
        ) from error
    # Both would be stored as they are: a pickle, and the paths of this machine.
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={CARD: card.model_dump_json()})
    return buffer.getvalue()


def load_export(path: Path, trust_code: bool = False) -> tuple[nn.Module, Card]:
    """A module from uint8 images (N x 3 x size x size) to logits, and the export's card."""
    try:
        return load_program(path) if path.suffix == ".pt2" else load_weights(path, trust_code)
    except (SafetensorError, zipfile.BadZipFile, ValueError, LookupError, RuntimeError) as error:
        raise FudwsError(f"{path} is damaged, or not a file from `fudws export`.") from error


def read_card(text: str | bytes, path: Path) -> Card:
    if json.loads(text)["format"] != FORMAT:
        raise FudwsError(f"{path} is from a newer fudws. Upgrade fudws to open it.")
    return Card.model_validate_json(text)


def load_program(path: Path) -> tuple[nn.Module, Card]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(f"/extra/{CARD}")]
        card = read_card(archive.read(names[0]), path)
    return torch.export.load(path).module(), card


def load_weights(path: Path, trust_code: bool) -> tuple[nn.Module, Card]:
    with safe_open(path, "pt") as file:
        card = read_card((file.metadata() or {})[CARD], path)
    if is_user_model(card.blueprint.model) and not trust_code:
        raise FudwsError(
            f"{path} is built by the code '{card.blueprint.model}'. If you trust that, add "
            "--trust-code."
        )
    model = build_model(card.blueprint)
    model.load_state_dict(safetensors.torch.load_file(path))
    return model, card
