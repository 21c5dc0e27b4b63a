"""SSIM and PSNR as the TPOT authors compute them. Both images have 8 bits, or both have 16."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.formats.stored import Pixels
from fundusbench.errors import BenchError

Mask = NDArray[np.bool_]

WINDOW, SIGMA, BORDER = 11, 1.5, 5
C1, C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
IDENTICAL = 100.0  # the PSNR of equal images
STRIP = 128  # rows at a time, so that a camera's full frame needs little memory


def peak(image: Pixels) -> int:
    return 65535 if image.dtype == np.uint16 else 255


def psnr(a: Pixels, b: Pixels, mask: Mask | None = None) -> float:
    """From one mean squared error over all channels."""
    pixels = a.shape[0] * a.shape[1] if mask is None else np.count_nonzero(mask)
    error = cv2.norm(a, b, cv2.NORM_L2SQR, None if mask is None else mask.astype(np.uint8))
    return min(float(10 * np.log10(peak(a) ** 2 * 3.0 * pixels / error)), IDENTICAL) if error else IDENTICAL


def ssim(a: Pixels, b: Pixels, mask: Mask | None = None) -> float:
    """The mean over channels, and over the windows that fit in the frame and are centred in `mask`."""
    if min(a.shape[:2]) < WINDOW:
        raise BenchError(f"SSIM needs images of at least {WINDOW}×{WINDOW} px")
    total, count = 0.0, 0
    for top in range(0, len(a) - 2 * BORDER, STRIP):
        rows = slice(top, top + STRIP + 2 * BORDER)
        values = ssim_map(*(np.divide(each[rows], peak(each) // 255, dtype=np.float64) for each in (a, b)))
        if mask is not None:
            values = values[mask[rows][BORDER:-BORDER, BORDER:-BORDER]]
        total, count = total + float(values.sum()), count + values.size
    return total / count


def ssim_map(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    mean_a, mean_b, squares, product = (
        cv2.GaussianBlur(x, (WINDOW, WINDOW), SIGMA)[BORDER:-BORDER, BORDER:-BORDER]
        for x in (a, b, a * a + b * b, a * b)
    )
    mean_squares, mean_product = mean_a * mean_a + mean_b * mean_b, mean_a * mean_b
    numerator = (2 * mean_product + C1) * (2 * (product - mean_product) + C2)
    return np.asarray(numerator / ((mean_squares + C1) * (squares - mean_squares + C2)))
