"""Reading weights from a file as other programs save them. No code in the file is run."""

from collections.abc import Iterable
from pathlib import Path

import safetensors.torch
import torch

from fudws_core.errors import FudwsError
from fudws_core.weights import Weights, fault_in

# As the hub names it.
FILE_IN_FOLDER = "model.safetensors"
# Where training scripts put the weights, beside the optimizer's state.
USUAL_ENTRIES = ("state_dict", "model_state_dict", "model", "net")
# What DataParallel, torch.compile and Lightning modules put before every name.
WRAPPERS = ("module.", "_orig_mod.", "model.", "net.", "network.")
SAVE_AGAIN = "Save the weights alone, with torch.save(model.state_dict(), FILE)."


def weights_file(given: str) -> Path:
    path = Path(given, FILE_IN_FOLDER) if Path(given).is_dir() else Path(given)
    if not path.is_file():
        raise FudwsError(
            f"There is no file {path}. Give a .safetensors file, a PyTorch file (.pt, .pth or "
            f".ckpt), or a folder with {FILE_IN_FOLDER}."
        )
    return path


def read_weights(given: str) -> Weights:
    path = weights_file(given)
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # each kind of damage has its own
        raise FudwsError(
            f"Cannot read {path}: it is damaged, or holds more than weights, such as a whole "
            f"network. Reading that could run its code. {SAVE_AGAIN}"
        ) from error
    inner = [content.get(entry) for entry in USUAL_ENTRIES] if isinstance(content, dict) else []
    for found in (*inner, content):
        if isinstance(found, dict) and found and all(map(torch.is_tensor, found.values())):
            return dict(found)
    raise FudwsError(f"{path} holds no state dict, under any of the usual names. {SAVE_AGAIN}")


def unwrapped(weights: Weights, wanted: Iterable[str]) -> Weights:
    """Without the prefixes that wrappers gave to the network's own names."""
    names = set(wanted)
    while names.isdisjoint(weights):
        prefix = next((p for p in WRAPPERS if any(name.startswith(p) for name in weights)), None)
        if prefix is None:
            break
        inside = (name for name in weights if name.startswith(prefix))
        weights = {name.removeprefix(prefix): weights[name] for name in inside}
    return weights


def fitted_to(weights: Weights, like: Weights, source: str) -> Weights:
    """All of a network's weights, in the order and the number types of `like`."""
    counters = {name: like[name] for name in like if name.endswith("num_batches_tracked")}
    weights = counters | unwrapped(weights, like)
    shared = [name for name in like if name in weights]
    problems = [
        *(
            f"{name} is {list(weights[name].shape)}, not {list(like[name].shape)}"
            for name in shared
            if weights[name].shape != like[name].shape
        ),
        *(f"{name} is missing" for name in like if name not in weights),
        *(f"{name} is not in the network" for name in weights if name not in like),
    ]
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise FudwsError(
            f"{source} does not fit the network: {'; '.join(problems[:3])}{more}. Check --model, "
            "--image-size and the number of classes. Give a network of your own as module:factory."
        )
    fitted = {name: weights[name].to(like[name].dtype, copy=True) for name in like}
    if fault_in(fitted, like):
        raise FudwsError(f"{source} holds NaN or infinity. Give a model whose training succeeded.")
    return fitted
