"""Gaussian means of one image."""

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def blurred(values: NDArray, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(np.asarray(values, np.float32), (0, 0), sigma), np.float32)


def local_mean(values: NDArray, within: NDArray[np.bool_], sigma: float) -> Floats:
    """A blur to which only the pixels `within` contribute."""
    return np.asarray(blurred(values * within, sigma) / np.maximum(blurred(within, sigma), 1e-6), np.float32)
