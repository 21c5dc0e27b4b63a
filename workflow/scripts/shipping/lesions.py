"""Drawn lesions, from a dot to a sixth of the field across, and how well an output keeps them."""

from typing import NamedTuple

import torch
from fundusbench.methods._simulation import smooth_noise, uniform
from fundusbench.methods.relight import enlarged
from torch import Tensor
from torch.nn import functional as F

Range = tuple[float, float]


class Kind(NamedTuple):
    radius: Range  # as a share of the field's width
    green: Range  # the logarithm of its gain
    red: Range  # the same, as a multiple of green's
    blue: Range
    sharpness: Range  # of its edge


HAEMORRHAGE = Kind((0.006, 0.08), (-0.9, -0.12), (0.2, 0.9), (0.1, 1), (1, 5))
HARD_EXUDATE = Kind((0.005, 0.04), (0.12, 0.7), (0.2, 0.7), (-0.1, 0.7), (2, 6))
SOFT_EXUDATE = Kind((0.008, 0.03), (0.08, 0.4), (0.2, 0.7), (0.7, 1.8), (1, 2))
KINDS = (HAEMORRHAGE, HAEMORRHAGE, HARD_EXUDATE, SOFT_EXUDATE)


def drawn_lesions(like: Tensor, share: float, field: int) -> tuple[Tensor, Tensor]:
    """Gains for each of `KINDS` in this share of the images, and what they cover.

    `field` is the width of a whole field of view in pixels, of which `like` may show a part.
    """
    side, logarithm, covers = like.shape[-1], torch.zeros_like(like), []
    steps = torch.arange(side, device=like.device)
    ragged = 0.25 * F.interpolate(
        torch.randn(len(like), 1, *[24 * side // field] * 2, device=like.device), side, mode="bicubic"
    )
    for kind in KINDS:
        radius = field * uniform(*torch.tensor(kind.radius).log().tolist(), like).exp()
        across, down = ((steps - side * uniform(0.1, 0.9, like)) / radius for _ in range(2))
        across = across * uniform(0.6, 1.4, like) + down.mT * uniform(-0.6, 0.6, like)
        bell = (ragged - across.square() - down.square().mT).clamp_min(-20).exp()
        cover = ((bell - 0.3) * uniform(*kind.sharpness, like) + 0.3).clamp(0, 1)
        cover = cover * (uniform(0, 1, like) < share)
        tint = torch.cat([uniform(*kind.red, like), uniform(1, 1, like), uniform(*kind.blue, like)], 1)
        logarithm += cover * (1 + 0.15 * smooth_noise(like, 16)) * tint * uniform(*kind.green, like)
        covers.append(cover)
    return logarithm.exp(), torch.cat(covers, 1)


def lesion_error(output: Tensor, clean: Tensor, covers: Tensor) -> Tensor:
    """The mean error within a lesion, against that around it. A small one counts as much as a large one."""
    error = (output - clean)[:, 1:2]
    local = error - enlarged(F.adaptive_avg_pool2d(error, 8), error.shape[-1])
    return ((local * covers).sum((2, 3)) / (covers.sum((2, 3)) + 0.5)).abs().mean()
