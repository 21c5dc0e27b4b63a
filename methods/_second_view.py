"""What a second photograph of the same eye would show, at the scale of vessels.

The network has learnt from pairs of real views, which share their anatomy but not their noise or dust.
It gives the expected value of the other view, so it gives nothing where this one holds nothing.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fundusbench.precision import full_precision

from .relight import Block

# Lengths are in pixels of a crop of 256 px.
BACKGROUND, WINDOW = 5.0, 10.0  # the σ of what is no detail, and of the region whose contrast is measured
DARK = 8 / 255  # is added before a logarithm
FAINTEST = 0.003  # the contrast of rounding to 8 bits
WIDTH = 32  # of the network


@full_precision
def local_mean(values: Tensor, within: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur to which only the pixels `within` contribute."""
    steps = torch.arange(values.shape[-1], device=values.device) / sigma
    distances = (steps - steps[:, None]).abs()
    bell = (-distances.clamp_max(4).square() / 2).exp() * (distances < 4)
    sums = bell @ torch.cat([values * within, within], 1).contiguous() @ bell
    return sums[:, :-1] / sums[:, -1:].clamp_min(1e-3)


class Detail(NamedTuple):
    band: Tensor  # each channel's logarithm, less its background
    contrast: Tensor  # the local root mean square of green's band

    @classmethod
    def of(cls, images: Tensor, within: Tensor) -> "Detail":
        """`images` are RGB, or green alone."""
        levels = (images + DARK).log()
        band = (levels - local_mean(levels, within, BACKGROUND)) * within
        green = band[:, band.shape[1] // 2, None]
        return cls(band, (local_mean(green.square(), within, WINDOW) + FAINTEST**2).sqrt())

    @property
    def pattern(self) -> Tensor:
        """The band at unit contrast, which neither haze nor shadow changes."""
        return self.band / self.contrast


class SecondView(nn.Module):
    """From a photograph's `Detail`, the pattern of green in another."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(4, WIDTH, 4, 2, 1), Block(WIDTH))
        self.coarse = nn.Sequential(
            nn.Conv2d(WIDTH, 2 * WIDTH, 4, 2, 1),
            Block(2 * WIDTH),
            Block(2 * WIDTH),
            nn.Conv2d(2 * WIDTH, 4 * WIDTH, 1),
            nn.PixelShuffle(2),
        )
        self.fine, self.head = Block(WIDTH), nn.Conv2d(WIDTH, 4, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, detail: Detail, within: Tensor) -> Tensor:
        pattern = detail.pattern
        inputs = torch.cat([4 * (pattern / 4).tanh(), within], 1)
        x = self.stem(inputs.contiguous(memory_format=torch.channels_last))
        correction = F.pixel_shuffle(self.head(self.fine(x + self.coarse(x))), 2)
        return (0.6 * pattern[:, 1:2] + correction) * within
