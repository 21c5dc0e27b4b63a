"""The edge between stored images (N×H×W×3 or N×H×W, 8-bit) and tensors (N×C×H×W, 0 to 1)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusbench.util.transfers import send


def to_tensor(images: NDArray[np.uint8], device: torch.device) -> Tensor:
    stored = send(torch.from_numpy(np.array(images)), device)
    return stored.reshape(*images.shape[:3], -1).permute(0, 3, 1, 2) / 255


def to_images(tensor: Tensor) -> NDArray[np.uint8]:
    return (tensor.clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()
