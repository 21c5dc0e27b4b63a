"""Bringing out the vessels of a poor photograph, as far as a second photograph would confirm them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fundusbench.training.inference import resized

from ._filters import Gaussian, blurred
from ._second_view import DARK, Detail, SecondView

SIDE = 256  # the size at which it learnt
CELLS, SIGNS = 16, 18  # for judging quality: cells along a side, and the measures taken from them

# Contrasts are in the logarithm of green.
CLEAR, PULL = 0.3, 0.4  # a faint region moves this share of the way to that contrast, on that scale
LEAST_GAIN = 1.3  # an expected value is fainter than any one view, by about this
FAINT, PLAIN = 0.02, 0.06  # a patch of the first contrast may be noise, and one of the second a lesion
PATCH = Gaussian(7, 1.0)
BLOOD = (0.5, 1.0, 0.7)  # how much a vessel darkens each channel


def signs_of_quality(images: Tensor, detail: Detail, expected: Tensor, within: Tensor) -> Tensor:
    """How six measures of contrast and light are spread over each field: three quantiles of each."""

    def finest(band: Tensor) -> Tensor:
        return band - F.avg_pool2d(band, 3, 1, 1)

    band, confirmed = detail.band[:, 1:2], expected * detail.contrast
    maps = [band, finest(band), confirmed, finest(confirmed), expected, images[:, 1:2] + DARK]
    cells = F.adaptive_avg_pool2d(torch.cat(maps, 1).square(), CELLS).add(1e-9).log()
    whole = F.adaptive_avg_pool2d(within, CELLS) == 1
    shares = torch.tensor([0.1, 0.5, 0.9], device=images.device)
    spread = cells.where(whole, torch.nan).flatten(2).nanquantile(shares, dim=2)
    return spread.permute(1, 2, 0).flatten(1).nan_to_num()


def keeping_patches(before: Tensor, after: Tensor) -> Tensor:
    """The band `after`, with any plain patch that it has dimmed put back. It may be a lesion."""
    patches = blurred(before, PATCH)
    plainness = ((patches.abs() - FAINT) / (PLAIN - FAINT)).clamp(0, 1)
    return after.lerp(before, plainness * (patches * (before - after) > 0))


class Reveal(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.second_view = SecondView()
        self.poorness = nn.Linear(SIGNS, 1)  # a logistic regression. A good photograph is left alone.

    def examine(self, images: Tensor, within: Tensor) -> tuple[Detail, Tensor, Tensor]:
        """The images' detail, the pattern that another view would have, and the signs of their quality."""
        detail = Detail.of(images, within)
        expected = self.second_view(detail, within)
        return detail, expected, signs_of_quality(images, detail, expected, within)

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        within = (resized(mask, SIDE) > 0.999).float()
        detail, expected, signs = self.examine(resized(images, SIDE), within)
        band, contrast = detail.band[:, 1:2], detail.contrast
        clear = expected * contrast * ((CLEAR / contrast) ** PULL).clamp_min(LEAST_GAIN)
        strength = self.poorness(signs).sigmoid()[..., None, None]
        change = resized(strength * (keeping_patches(band, clear) - band) * within, images.shape[-1])
        gains = (change * images.new_tensor(BLOOD).view(1, 3, 1, 1)).exp()
        return (images + (images + DARK * mask) * (gains - 1)).clamp(0, 1)
