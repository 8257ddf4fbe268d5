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
COSINE_FLOOR = 0.05
# By the optimizer of ordinary rounds, which is "adamw" for a transformer.
RATES_FOR_WEIGHT_SIZE = {"sgd": 0.0016, "adamw": 0.005}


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

    @property
    def task(self) -> Task:
        return task_of(self.blueprint)

    @property
    def optimizer_name(self) -> str:
        if self.settings.optimizer != "auto":
            return self.settings.optimizer
        is_transformer = any(isinstance(layer, nn.LayerNorm) for layer in self.model.modules())
        return "adamw" if is_transformer else "sgd"

    @property
    def base_rate(self) -> float:
        kind = self.optimizer_name, self.blueprint.pretrained
        small = sum(p.numel() for p in self.model.parameters()) < SMALL_NETWORK_WEIGHTS
        default = SMALL_NETWORK_RATE if small and kind == ("sgd", False) else DEFAULT_RATES[kind]
        return self.settings.learning_rate or default

    def rate(self, number: int, rounds: int | None = None) -> float:
        """Depends on the round's number alone, so that any run can be resumed or repeated."""
        if self.settings.schedule == "constant":
            return self.base_rate
        return self.base_rate * cosine((number - 1) / (rounds or self.settings.rounds))

    def for_few_epochs(self, start: Weights) -> "Recipe":
        """A pretrained network gets further with AdamW and longer steps, unless the user chose."""
        settings = self.settings
        is_automatic = settings.optimizer == "auto" and not settings.learning_rate
        if not (self.blueprint.pretrained and is_automatic):
            return self
        # Published weights differ tenfold in size, and AdamW's steps do not follow that.
        layers = (
            tensor for tensor in start.values() if tensor.ndim > 1 and tensor.is_floating_point()
        )
        size = torch.stack([tensor.square().mean().sqrt() for tensor in layers]).median().item()
        chosen = {
            "optimizer": "adamw",
            "learning_rate": RATES_FOR_WEIGHT_SIZE[self.optimizer_name] * size,
        }
        return replace(self, settings=settings.model_copy(update=chosen))

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        parameters, decay = self.model.parameters(), self.settings.weight_decay
        if self.optimizer_name == "adamw":
            return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
        return torch.optim.SGD(
            parameters, rate, self.settings.momentum, weight_decay=decay, fused=True
        )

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
