"""Relight as it is shipped: only a badly lit photograph gets local corrections.

In any other, a dark or pale patch is more likely a lesion than a shadow or dust.
"""

import torch
from torch import Tensor

from fundusbench.training.inference import resized

from . import relight
from ._filters import Gaussian, blurred
from .relight import THUMBNAIL, coverage, relit

MIRRORINGS = [(), (2,), (3,), (2, 3)]
MILD, SEVERE = 0.05, 0.08  # the mean change of a photograph, where white is 1
BROAD = Gaussian(19, 3.0)  # in cells of the colour field


def severity(low: Tensor, lit: Tensor, field: Tensor) -> Tensor:
    """For each image, from 0 if the lighting needed little change to 1 if it needed much."""
    change, area = (each.mean((1, 2, 3), keepdim=True) for each in ((lit - low).abs(), field))
    return ((change / area.clamp_min(1e-3) - MILD) / (SEVERE - MILD)).clamp(0, 1)


class Cautious(relight.Method):
    def colour_field(self, low: Tensor, field: Tensor) -> tuple[Tensor, Tensor]:
        """The mean over four mirror images, which errs less than any one. A mild one is also smoothed."""
        low, field = resized(low, THUMBNAIL), resized(field, THUMBNAIL)
        mirrored = (torch.cat([each.flip(sides) for sides in MIRRORINGS]) for each in (low, field))
        found = torch.cat(super().colour_field(*mirrored), 1).chunk(len(MIRRORINGS))
        maps = torch.stack([each.flip(sides) for each, sides in zip(found, MIRRORINGS, strict=True)]).mean(0)
        lit = relit(low, field, maps[:, :9], maps[:, 9:])
        maps = blurred(maps, BROAD).lerp(maps, severity(low, lit, field))
        return maps[:, :9], maps[:, 9:]

    def enhance(self, low: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.enhance_with_gains(low)[0]

    def enhance_with_gains(self, low: Tensor) -> tuple[Tensor, Tensor]:
        """The detail branch removes spots, and so acts only where the lighting was bad too."""
        low = low.contiguous()
        field = coverage(low)
        gains, offsets = self.colour_field(low, field)
        lit = relit(low, field, gains, offsets)
        share = severity(low, lit, field)
        return (lit.lerp(self.with_detail(lit, low, field), share) if share.any() else lit).clamp(0, 1), gains
