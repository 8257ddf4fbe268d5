"""All that is taken from MONAI. Importing it takes seconds, so only segmentation does."""

import torch

# MONAI 1.6 marks two classes that we never use with this decorator, which torch has dropped.
vars(torch.jit).setdefault("interface", lambda marked: marked)

from monai.losses import DiceCELoss  # noqa: E402
from monai.metrics import compute_dice, compute_hausdorff_distance  # noqa: E402
from monai.networks.nets import UNet  # noqa: E402

__all__ = ["DiceCELoss", "UNet", "compute_dice", "compute_hausdorff_distance"]
