"""Surgery on any `nn.Module`. docs/python-api.md shows these functions in use."""

from fudws_core.surgery.channels import (
    channels_to_keep,
    channels_to_train,
    freeze,
    prune,
    saliency,
)
from fudws_core.surgery.trim import trim

__all__ = ["channels_to_keep", "channels_to_train", "freeze", "prune", "saliency", "trim"]
