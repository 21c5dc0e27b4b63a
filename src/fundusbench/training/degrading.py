"""The benchmark's degradation, applied to a batch at its own size and on its own device."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from fundusbench.data.degradation import cofenet
from fundusbench.data.field import SIDE
from fundusbench.util.transfers import send

TRUNCATION = 2 / 255  # what the model loses on average by truncating to 8 bits four times


class Faults(NamedTuple):
    """One row for each image, shaped to broadcast over it."""

    colour: Tensor  # factors on brightness, contrast and saturation
    halo: Tensor  # tinted, as a share of the mean level
    patch: Tensor
    spots: Tensor
    blur: Tensor  # the width and height of a box, in pixels at 512 px


def faults_of(draws: cofenet.Draws, size: int) -> Faults:
    """For one image. A fault that was not drawn gets values that change nothing."""
    nothing = np.zeros((size, size), np.float32)
    shapes = (
        cofenet.halo_shape(draws.halo) if draws.halo else nothing,
        cofenet.patch_shape(draws.dark_patch) if draws.dark_patch else nothing,
        cofenet.spot_glow(draws.spots) / 255,
    )
    halo, patch, spots = (cv2.resize(each, (size, size), interpolation=cv2.INTER_AREA) for each in shapes)
    numbers = (
        list(draws.colour.model_dump().values()) if draws.colour else (1, 1, 1),
        draws.halo.tint if draws.halo else (0, 0, 0),
        draws.blur.kernel if draws.blur else (1, 1),
    )
    colour, tint, blur = (np.reshape(each, (-1, 1, 1)) for each in numbers)
    arrays = colour, halo * tint / 255, patch[None], spots[None], blur
    return Faults(*(torch.tensor(array[None], dtype=torch.float32) for array in arrays))


def degraded(clean: Tensor, mask: Tensor, faults: list[Faults], code: str) -> Tensor:
    """With one entry of `faults` for each image, and 8 bits like a stored degradation."""
    blur, _, illumination = (digit == "1" for digit in code)
    truncation = TRUNCATION if illumination else TRUNCATION / 4 * blur
    together = Faults(*(send(torch.cat(rows), clean.device) for rows in zip(*faults, strict=True)))
    low = degrade(clean.contiguous(), mask, together, truncation).mul_(255).round_().div_(255)
    return low.contiguous(memory_format=torch.channels_last)


def degrade(clean: Tensor, mask: Tensor, faults: Faults, truncation: float = TRUNCATION) -> Tensor:
    """Close to rendering at 512 px and shrinking. `mask` is the share of each pixel within the field."""
    luma = send(torch.from_numpy(cofenet.LUMA), clean.device).view(1, 3, 1, 1)
    brightness, contrast, saturation = faults.colour.split(1, 1)
    x = (clean * (brightness / mask.clamp_min(0.1))).clamp_(0, 1)
    grey = ((x * mask).mean((2, 3), keepdim=True) * luma).sum(1, keepdim=True)
    x = grey.lerp(x, contrast).clamp_(0, 1)
    x = (x * luma).sum(1, keepdim=True).lerp(x, saturation).sub_(truncation).clamp_(0, 1)
    x = x.addcmul_(faults.halo, x.mean((1, 2, 3), keepdim=True)).clamp_(0, 1)
    level = x.mean((1, 2, 3), keepdim=True) / mask.mean((1, 2, 3), keepdim=True)
    x = x.addcmul_(faults.patch, (-0.261 - 0.055 * level) * (level > 0.25)).clamp_(0, 1)
    return box_blur(x.add_(faults.spots).clamp_(0, 1), faults.blur).mul_(mask).clamp_(0, 1)


def box_blur(images: Tensor, widths: Tensor) -> Tensor:
    """By its frequency response, because a box of 512 px pixels is no whole number of ours."""
    side = images.shape[-1]
    cycles = torch.fft.fftfreq(side, SIDE / side, device=images.device)
    across, down = (torch.sinc(cycles * widths) / torch.sinc(cycles)).split(1, 1)
    return torch.fft.irfft2(torch.fft.rfft2(images) * (down.mT * across[..., : side // 2 + 1]), (side, side))
