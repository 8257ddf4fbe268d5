"""The built-in network for segmentation."""

from torch import nn

CHANNELS = (16, 32, 64, 96, 128)
# Each of these costs a CPU as much as a whole level below.
CHANNELS_AT_FULL_SIZE = 8
# Each level halves the image.
SIZE_STEP = 2 ** (len(CHANNELS) - 1)


def unet(num_classes: int) -> nn.Module:
    """MONAI's residual U-Net. A last layer of its own lets a class be added."""
    from fudws_core.from_monai import UNet  # MONAI is slow to import

    strides, width = [2] * (len(CHANNELS) - 1), CHANNELS_AT_FULL_SIZE
    body = UNet(2, 3, width, CHANNELS, strides, num_res_units=1, act="relu", norm="batch")
    return nn.Sequential(body, nn.ReLU(), nn.Conv2d(width, num_classes, 1))
