"""The layers, initial weights and schedule that SCR-Net, GFE-Net and PCE-Net have in common."""

from torch import nn

SLOPE = 0.2  # of every leaky ReLU
EPOCHS, STEADY_EPOCHS = 200, 150


def down(a: int, b: int) -> nn.Conv2d:
    return nn.Conv2d(a, b, 4, stride=2, padding=1)


def up(a: int, b: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(a, b, 4, stride=2, padding=1)


def norm(width: int) -> nn.GroupNorm:
    """InstanceNorm. On a CPU this form keeps the channels-last layout, and takes half the time."""
    return nn.GroupNorm(width, width, affine=False)


def initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
            nn.init.zeros_(layer.get_parameter("bias"))


def late_decay(fraction: float) -> float:
    """Constant for 150 of 200 epochs, then lower in each. The releases run one epoch ahead, and end at 0."""
    epoch = int(fraction * EPOCHS) + 1
    return 1 - max(0, epoch - STEADY_EPOCHS) / (EPOCHS - STEADY_EPOCHS + 1)
