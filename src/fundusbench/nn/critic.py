"""Networks that tell real images from fakes: the Wasserstein critic, and the least-squares PatchGAN."""

import torch
from torch import Tensor, nn

from fundusbench.nn.losses import least_squares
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


class PatchGAN(nn.Sequential):
    """One score for every 16×16 pixels, or with a `strided_head` for every 32×32."""

    def __init__(self, width: int, strided_head: bool = False) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for wide in (2 * width, 4 * width, 8 * width):
            layers += [nn.Conv2d(wide // 2, wide, 4, 2, 1), nn.InstanceNorm2d(wide), nn.LeakyReLU(0.2)]
        if strided_head:
            layers += [nn.Conv2d(8 * width, 1, 4, 2, 1)]
        else:
            layers += [nn.ZeroPad2d((1, 0, 1, 0)), nn.Conv2d(8 * width, 1, 4, padding=1)]
        super().__init__(*layers)


def judged(judge: PatchGAN, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
    """The discriminator's own loss terms."""
    real_scores, fake_scores = judge(torch.cat([real, fake])).chunk(2)
    return {"real": least_squares(real_scores, True) / 2, "fake": least_squares(fake_scores, False) / 2}
