"""The Wasserstein critic."""

from torch import Tensor, nn

from fundusbench.precision import full_precision

WIDENING = (1, 2, 2, 4, 4, 8, 8)


class Critic(nn.Sequential):
    """Halves the image down to 2×2, or seven times, then gives it one score."""

    def __init__(self, width: int, size: int) -> None:
        layers: list[nn.Module] = []
        channels = 3
        for factor in WIDENING[: size.bit_length() - 2]:
            layers += [nn.Conv2d(channels, width * factor, 4, stride=2, padding=1), nn.LeakyReLU(0.2)]
            channels, size = width * factor, size // 2
        hidden = nn.Linear(channels * size * size, 64)
        super().__init__(*layers, nn.Flatten(), hidden, nn.LeakyReLU(0.2), nn.Linear(64, 1))

    def forward(self, images: Tensor) -> Tensor:
        *body, last = self
        for layer in body:
            images = layer(images)
        return full_precision(last.forward)(images)  # the loss is a small difference between scores
