"""How a silo trains: the settings, with `auto` worked out for the model and the hardware."""

import math
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import torch
from torch import nn

from fudws_core.errors import FudwsError
from fudws_core.models.norm import batch_norms
from fudws_core.protocol import Blueprint
from fudws_core.settings import Settings
from fudws_core.tasks import Task, task_of
from fudws_core.weights import Weights

# (optimizer, pretrained) -> learning rate.
DEFAULT_RATES = {
    ("sgd", False): 0.005,
    ("sgd", True): 0.02,
    ("adamw", False): 5e-4,
    ("adamw", True): 1e-4,
}
# A small network takes this rate from scratch. VGG16 would collapse to one class.
SMALL_NETWORK_WEIGHTS, SMALL_NETWORK_RATE = 1_000_000, 0.03
SEGMENTATION_RATE = 2e-3
COSINE_FLOOR = 0.05
# A pretrained network takes AdamW at these. The key is "adamw" for a transformer.
RATES_FOR_WEIGHT_SIZE = {"sgd": 0.0016, "adamw": 0.005}
# Its last layer starts from nothing, and so takes steps this many times as long.
NEW_HEAD_SPEED = 10
# In an epoch. Batches shrink to that end, but less where BatchNorm takes its statistics from them.
FEWEST_STEPS, SMALLEST_BATCH, BATCH_FOR_NORM = 8, 4, 16


def cuda_problem() -> str | None:
    """Why no GPU can be used, if none can. Only running a kernel shows that the driver will do."""
    if not torch.backends.cuda.is_built():
        return "this build of torch has no CUDA."
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def choose_device(settings: Settings) -> torch.device:
    problem = None if settings.device == "cpu" else cuda_problem()
    if problem and settings.device == "cuda":
        raise FudwsError(f'CUDA cannot be used: {problem} Set device = "auto" to use the CPU.')
    return torch.device("cpu" if problem or settings.device == "cpu" else "cuda")


def has_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def cosine(progress: float) -> float:
    """From 1 down to the floor as progress goes from 0 to 1."""
    return COSINE_FLOOR + (1 - COSINE_FLOOR) * (1 + math.cos(math.pi * min(progress, 1))) / 2


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    blueprint: Blueprint
    model: nn.Module
    # The name of the last layer, if the job gives it, and the factor on its learning rate.
    head: str = ""
    head_speed: float = 1

    @property
    def task(self) -> Task:
        return task_of(self.blueprint)

    @property
    def optimizer_name(self) -> str:
        if self.settings.optimizer != "auto":
            return self.settings.optimizer
        is_transformer = any(isinstance(layer, nn.LayerNorm) for layer in self.model.modules())
        return "adamw" if is_transformer or self.blueprint.task == "segmentation" else "sgd"

    @property
    def base_rate(self) -> float:
        kind = self.optimizer_name, self.blueprint.pretrained
        small = sum(p.numel() for p in self.model.parameters()) < SMALL_NETWORK_WEIGHTS
        default = SMALL_NETWORK_RATE if small and kind == ("sgd", False) else DEFAULT_RATES[kind]
        if self.blueprint.task == "segmentation" and kind == ("adamw", False):
            default = SEGMENTATION_RATE
        return self.settings.learning_rate or default

    def rate(self, number: int, rounds: int | None = None) -> float:
        """Depends on the round's number alone, so that any run can be resumed or repeated."""
        if self.settings.schedule == "constant":
            return self.base_rate
        return self.base_rate * cosine((number - 1) / (rounds or self.settings.rounds))

    def suited_to(self, start: Weights, images: int) -> "Recipe":
        """For a silo with so many training images, which begins from these weights."""
        settings = self.settings
        # A small silo would make so few steps that the average all but ignored it.
        smallest = SMALLEST_BATCH if self.blueprint.norm in ("group", "frozen") else BATCH_FOR_NORM
        enough_steps = max(smallest, math.ceil(images / FEWEST_STEPS))
        chosen: dict[str, object] = {"batch_size": min(settings.batch_size, enough_steps)}
        is_automatic = settings.optimizer == "auto" and not settings.learning_rate
        if not (self.blueprint.pretrained and is_automatic):
            return replace(self, settings=settings.model_copy(update=chosen))
        # Published weights differ tenfold in size, and AdamW's steps do not follow that.
        layers = (
            tensor for tensor in start.values() if tensor.ndim > 1 and tensor.is_floating_point()
        )
        size = torch.stack([tensor.square().mean().sqrt() for tensor in layers]).median().item()
        rate = RATES_FOR_WEIGHT_SIZE[self.optimizer_name] * size
        chosen |= {"optimizer": "adamw", "learning_rate": rate}
        return replace(self, settings=settings.model_copy(update=chosen), head_speed=NEW_HEAD_SPEED)

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        head, body = list[nn.Parameter](), list[nn.Parameter]()
        for name, parameter in self.model.named_parameters():
            (head if self.head and name.startswith(f"{self.head}.") else body).append(parameter)
        groups: list[dict[str, object]] = [
            {"params": body},
            {"params": head, "lr": rate * self.head_speed},
        ]
        decay = self.settings.weight_decay
        if self.optimizer_name == "adamw":
            return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
        return torch.optim.SGD(groups, rate, self.settings.momentum, weight_decay=decay, fused=True)

    def autocast(self) -> AbstractContextManager[object]:
        device = next(self.model.parameters()).device
        enabled = self.settings.precision == "auto" and has_bfloat16(device)
        # A cached copy of a weight would go stale when surgery changes it.
        return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)

    def set_training_mode(self) -> None:
        self.model.train()
        if self.blueprint.norm == "frozen":
            for layer in batch_norms(self.model).values():
                layer.eval()
