"""The built-in convolutional networks."""

from torch import Tensor, nn


class Pool(nn.AdaptiveAvgPool2d):
    """Lets any image size through, and costs nothing at the network's own."""

    def forward(self, input: Tensor) -> Tensor:
        return input if input.shape[-1] == self.output_size else super().forward(input)


def convolution(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def small_cnn(num_classes: int) -> nn.Module:
    """The default: quick on a CPU, where pooling before normalising saves much."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 64)):
        layer, *rest = convolution(inputs, outputs, 3)
        layers += [layer, nn.MaxPool2d(2, ceil_mode=True), *rest]
    return nn.Sequential(
        *layers, Pool(4), nn.Flatten(), *dense(64 * 4 * 4, 128), nn.Linear(128, num_classes)
    )


def digit_cnn(num_classes: int) -> nn.Module:
    """The paper's network for digits: 14,219,210 parameters with ten classes."""
    return nn.Sequential(
        *convolution(3, 64, 5),
        nn.MaxPool2d(2),
        *convolution(64, 64, 5),
        nn.MaxPool2d(2),
        *convolution(64, 128, 5),
        Pool(7),
        nn.Flatten(),
        *dense(128 * 7 * 7, 2048),
        *dense(2048, 512),
        nn.Linear(512, num_classes),
    )
