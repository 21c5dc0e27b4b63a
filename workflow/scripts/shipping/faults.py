"""Haze, defocus, noise and JPEG for a batch, over wider ranges than the benchmark tests."""

import cv2
import numpy as np
import torch
from fundusbench.methods._simulation import smooth_noise, uniform
from torch import Tensor

from fundusbench.data.degradation import faults
from fundusbench.data.field import SIDE
from fundusbench.data.images import Image, shrink
from fundusbench.nn.tensors import to_images, to_tensor


def hazy(images: Tensor, mask: Tensor) -> Tensor:
    """Light that a cloudy lens has scattered, from orange to grey, veils the retina unevenly."""
    steps = torch.linspace(0, 1, images.shape[-1], device=images.device)
    across, down = (steps - uniform(0.2, 0.8, images) for _ in range(2))
    opacity = (-(across.square() + down.square().mT) * uniform(0.5, 3.5, images)).exp()
    veil = uniform(0.15, 0.65, images) * opacity * (0.1 * smooth_noise(images, 3)).exp()
    level = (images.sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True)).amax(1, keepdim=True)
    green = uniform(0.68, 0.97, images)
    tint = torch.cat([uniform(1, 1, images), green, green * uniform(0.55, 0.95, images)], 1)
    return images.lerp(level * uniform(0.88, 1.12, images) * tint * mask, veil.clamp_max(0.8)).clamp(0, 1)


def through_a_poor_camera(images: Tensor, mask: Tensor) -> Tensor:
    """Each of defocus, noise and JPEG befalls most images, at the 512 px at which those are defined."""
    random = np.random.default_rng(int(torch.randint(2**31, ())))

    def spoilt(small: Image) -> Image:
        image = np.asarray(cv2.resize(small, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.uint8)
        if random.random() < 0.8:
            image = faults.rounded(faults.defocus(image.astype(np.float32), int(random.integers(1, 7))))
        if random.random() < 0.8:
            image = faults.noise(image.astype(np.float32), random.uniform(0, 1), random.uniform(1, 7), random)
        if random.random() < 0.8:
            image = faults.jpeg(image, int(random.integers(18, 85)))
        return shrink(image, len(small))

    return to_tensor(np.stack([spoilt(each) for each in to_images(images)]), images.device) * (mask > 0)
