"""The fixed filters through which SCR-Net, GFE-Net and PCE-Net see a photograph.

Images here run from -1 to 1. A mask is the share of each pixel that lies within the field of view.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fundusbench.precision import full_precision

PUBLISHED_SIDE = 256
GAIN = 4  # on detail
FILL_OFFSET = 0.2


class Gaussian(NamedTuple):
    """A blur. The published windows end near one `sigma`, so `taps` does not follow from it."""

    taps: int
    sigma: float

    def at(self, side: int) -> "Gaussian":
        """Shrunk with an image that is smaller than published. As released, it does not grow."""
        scale = min(1, side / PUBLISHED_SIDE)
        return Gaussian(max(3, int(self.taps * scale) | 1), self.sigma * scale)

    def matrix(self, side: int, device: torch.device) -> Tensor:
        """Row i holds the weights that make pixel i. The first and last pixels repeat beyond the edge."""
        reach = self.taps // 2
        sources = torch.arange(-reach, side + reach, device=device)
        offsets = sources - torch.arange(side, device=device)[:, None]
        weights = (-0.5 * (offsets / self.sigma).square()).masked_fill(offsets.abs() > reach, -torch.inf)
        first, between, last = weights.softmax(1).split([reach + 1, side - 2, reach + 1], 1)
        return torch.cat([first.sum(1, keepdim=True), between, last.sum(1, keepdim=True)], 1)


@full_precision
def blurred(images: Tensor, blur: Gaussian) -> Tensor:
    """Square images. Two matrix products are far faster than a depthwise convolution."""
    matrix = blur.matrix(images.shape[-1], images.device)
    return matrix @ (images.contiguous() @ matrix.T)


def blackened(images: Tensor, mask: Tensor) -> Tensor:
    """Black outside the field of view."""
    return (images + 1) * mask - 1


def filled(images: Tensor, mask: Tensor) -> Tensor:
    """The surround in about the retina's colour, so that the rim does not pass for detail.

    As released, the median is that of the whole frame, black surround included.
    """
    images = images.contiguous()
    median = images.flatten(2).median(2).values[..., None, None]
    return (median + FILL_OFFSET).lerp(images, mask)


def detail(images: Tensor, smooth: Tensor, mask: Tensor) -> Tensor:
    """What `images` have beyond their `smooth` versions, amplified."""
    return blackened((GAIN * (images - smooth)).clamp(-1, 1), mask)


@full_precision
def high_pass(images: Tensor, mask: Tensor, blurs: tuple[Gaussian, ...]) -> Tensor:
    """Three channels for each of `blurs`."""
    images = filled(images, mask)
    return torch.cat([detail(images, blurred(images, blur), mask) for blur in blurs], 1)
