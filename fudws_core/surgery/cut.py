"""A silo's whole operation on the old model: masks, pruning and trimming."""

from torch import Tensor, nn

from fudws_core.surgery.channels import ChannelMask, channels_to_keep, channels_to_train, saliency
from fudws_core.surgery.trim import trim
from fudws_core.weights import Weights

PRUNE_THRESHOLD, FREEZE_THRESHOLD = 0.3, 0.05
# The share of the layers that keep anything, and ρ in the first and the last of those.
REACH, STRENGTHS = 0.25, (10.0, 100.0)
SALIENCY_IMAGES = 64


def cut(
    model: nn.Module,
    *,
    current: Weights,
    origin: Weights,
    images: Tensor,
    labels: Tensor,
    local: Weights | None = None,
    previous: Weights | None = None,
) -> ChannelMask | None:
    """Leave the cut weights in `model`. Returns the channels that the first round may train."""

    def saliency_of(weights: Weights) -> dict[str, Tensor]:
        model.load_state_dict(weights)
        return saliency(model, [images[:SALIENCY_IMAGES]])

    own, trainable = saliency_of(local or current), None
    keep = channels_to_keep(own, PRUNE_THRESHOLD)
    if previous:
        moved = channels_to_train(own, saliency_of(previous), FREEZE_THRESHOLD)
        # A pruned channel has nothing left to protect.
        trainable = {layer: moved[layer] | ~keep[layer] for layer in keep}
    model.load_state_dict(current)
    trim(model, origin, images, labels, keep, STRENGTHS, REACH)
    return trainable
