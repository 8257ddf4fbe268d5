"""The export formats that PyTorch reads, and reading them back."""

import hashlib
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
from fudws_core.importing import is_own_code
from fudws_core.models.build import build_model, example_inputs
from fudws_core.models.norm import batch_norms
from fudws_core.protocol import Blueprint
from fudws_core.records import Record
from fudws_core.weights import pack, unpack

FORMAT = 2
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
    def __init__(self, network: nn.Module, blueprint: Blueprint) -> None:
        super().__init__()
        self.network, self.blueprint = network, blueprint

    def forward(self, images: Tensor) -> Tensor:
        """At the model's own size, resizing changes nothing."""
        size, mode = (self.blueprint.image_size,) * 2, self.blueprint.interpolation
        resized = F.interpolate(images.float(), size, mode=mode, antialias=True)
        logits = self.network(resized.clamp(0, 255))
        if self.blueprint.task == "segmentation":
            return F.interpolate(logits, images.shape[2:], mode="bilinear")
        return logits


def metadata_of(card: Card) -> dict[str, str]:
    blueprint = card.blueprint
    preprocessing: dict[str, object] = {
        "image_size": blueprint.image_size,
        "resize": RESIZE.format(interpolation=blueprint.interpolation),
        "grey": blueprint.grey,
        "formula": "(RGB / 255 - mean) / std",
        "mean": blueprint.mean,
        "std": blueprint.std,
    }
    if blueprint.has_own_task:
        preprocessing = {"task": blueprint.task, "sample_shape": blueprint.sample_shape}
    return {
        CARD: card.model_dump_json(),
        "classes": json.dumps(blueprint.classes),
        "preprocessing": json.dumps(preprocessing),
    }


def as_safetensors(card: Card, blob: bytes) -> bytes:
    return safetensors.torch.save(unpack(blob), metadata_of(card))


def as_program(card: Card, blob: bytes) -> bytes:
    network, size = build_model(card.blueprint), card.blueprint.image_size
    network.load_state_dict(unpack(blob))
    example = torch.zeros(2, 3, size + 3, size + 5, dtype=torch.uint8)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    module: nn.Module = AnySize(network, card.blueprint).eval()
    if card.blueprint.has_own_task:
        module, example, free = network, example_inputs(card.blueprint), {0: free[0]}
    try:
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


def load_export(path: str | Path, trust_code: bool = False) -> tuple[nn.Module, Card]:
    """A module from uint8 images (N x 3 x size x size) to logits, and the export's card."""
    if not (path := Path(path)).is_file():
        raise FudwsError(f"There is no file {path}. Give one that `fudws export` wrote.")
    if path.suffix == ".onnx":
        raise FudwsError(f"{path} is for onnxruntime. Give an export in .safetensors or .pt2.")
    try:
        return load_program(path) if path.suffix == ".pt2" else load_weights(path, trust_code)
    except (SafetensorError, zipfile.BadZipFile, ValueError, LookupError, RuntimeError) as error:
        raise FudwsError(
            f"{path} is damaged, or not a file from `fudws export`. Have it exported again."
        ) from error


def read_card(text: str | bytes, path: Path) -> Card:
    if json.loads(text)["format"] > FORMAT:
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
    if is_own_code(card.blueprint.model) and not trust_code:
        raise FudwsError(
            f"{path} is built by the code '{card.blueprint.model}'. If you trust that, add "
            "--trust-code."
        )
    model = build_model(card.blueprint)
    model.load_state_dict(safetensors.torch.load_file(path))
    if card.blueprint.norm == "per-silo":
        demand_statistics(model)
    return model, card


def demand_statistics(model: nn.Module) -> None:
    """The stored statistics are an average that fits no site, and would give wrong classes."""

    def check(layer: nn.Module, _: object) -> None:
        if not layer.training and layer.num_batches_tracked == 0:
            raise FudwsError(
                'This model was trained with norm = "per-silo", so it needs the statistics of the '
                "site whose images it classifies. Give a sample of that site's images, of every "
                "class, with --statistics-from DIR (in Python: statistics_from)."
            )

    for layer in batch_norms(model).values():
        layer.reset_running_stats()
        layer.register_forward_pre_hook(check)


def model_hash(path: Path, network: nn.Module) -> str:
    """The hash by which the ledger knows these weights. The export's card is not believed."""
    if path.suffix == ".pt2":
        weights = {k.removeprefix("network."): v.clone() for k, v in network.state_dict().items()}
    else:
        weights = safetensors.torch.load_file(path)
    return hashlib.sha256(pack(weights)).hexdigest()
