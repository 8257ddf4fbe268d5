"""Freezing channels of a model that somebody else's code builds and trains."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from fudws_core.errors import FudwsError
from fudws_core.surgery.channels import ChannelMask, freeze, masked_parameters
from fudws_core.weights import Weights


@contextmanager
def freeze_copies(model: nn.Module, trainable: ChannelMask) -> Iterator[None]:
    """`freeze` any network like `model`, from the first step of each optimizer that trains it.

    The handler makes both itself, so only torch's hooks on all modules and optimizers see them.
    """
    keys, copies, optimizers = model.state_dict().keys(), set[nn.Module](), set[Optimizer]()

    def before_forward(module: nn.Module, _: object) -> None:
        is_new = isinstance(module, type(model)) and module not in copies
        if is_new and module.state_dict().keys() == keys:
            copies.add(module)

    def before_step(optimizer: Optimizer, *_: object) -> None:
        if optimizer in optimizers:
            return
        optimizers.add(optimizer)
        stepped = {parameter for group in optimizer.param_groups for parameter in group["params"]}
        for copy in copies:
            if stepped.intersection(copy.parameters()):
                hooks.enter_context(freeze(copy, trainable, optimizer))

    with ExitStack() as hooks:
        if trainable:
            hooks.enter_context(register_module_forward_pre_hook(before_forward))
            hooks.enter_context(register_optimizer_step_pre_hook(before_step))
        yield


def check_frozen(model: nn.Module, trainable: ChannelMask, trained: Weights) -> None:
    """The hooks miss training that does without torch.optim, or calls `forward` by name."""
    for key, parameter, rows in masked_parameters(model, trainable):
        if key not in trained or not torch.equal(trained[key][rows.cpu()], parameter[rows].cpu()):
            raise FudwsError(
                f"The train handler did not return the frozen channels of {key} as they were. It "
                "must load the message's arrays into the network given to surgery_mod, call that "
                "as model(images), and change its weights only by a torch.optim optimizer."
            )
