"""SSIM and PSNR as the TPOT authors compute them. Both images have 8 bits, or both have 16."""

import math
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fundusbench.data.formats.stored import Pixels
from fundusbench.errors import BenchError

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

WINDOW, SIGMA, BORDER = 11, 1.5, 5
K1, K2 = 0.01, 0.03
IDENTICAL = 100.0  # the PSNR of equal images
INNER = np.s_[BORDER:-BORDER, BORDER:-BORDER]  # the centres of the windows that fit
TILE, BLOCK = (32, 512), 16  # the most rows and columns of a tile; the columns of one matrix product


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
    centres = len(a) - 2 * BORDER, a.shape[1] - 2 * BORDER
    height, width = map(tile_side, centres, TILE)
    similarity, total, count = Similarity(height, width, peak(a)), 0.0, 0
    for top, left in product(range(0, centres[0], height), range(0, centres[1], width)):
        tile = np.s_[top : top + height + 2 * BORDER, left : left + width + 2 * BORDER]
        for channels in zip(cv2.split(a[tile]), cv2.split(b[tile]), strict=True):
            values = similarity(*channels)
            if mask is not None:
                values = values[mask[tile][INNER]]
            total, count = total + float(values.sum()), count + values.size
    return total / count


def tile_side(length: int, most: int) -> int:
    """The multiple of `BLOCK` that divides `length` into the fewest and most even tiles."""
    return BLOCK * math.ceil(length / math.ceil(length / most) / BLOCK)


def gaussian_band(rows: int) -> Floats:
    """The matrix that blurs `rows + 2 * BORDER` values into `rows`."""
    weights = cv2.getGaussianKernel(WINDOW, SIGMA)[:, 0]
    return np.array([np.pad(weights, (row, rows - 1 - row)) for row in range(rows)])


DOWN, ACROSS = gaussian_band(BLOCK // 2), gaussian_band(BLOCK).T.copy()


class Similarity:
    """SSIM's map of one channel of a tile, in buffers that are used again and so stay in the CPU's cache.

    Variances need float64. There, a blur by small matrix products is up to three times as fast as OpenCV's.
    """

    def __init__(self, height: int, width: int, white: int) -> None:
        self.c1, self.c2 = (K1 * white) ** 2, (K2 * white) ** 2
        self.moments = np.zeros((4, height + 2 * BORDER, width + 2 * BORDER))
        self.means, self.spare = np.empty((4, height, width)), np.empty((height, width))
        halfway = np.empty((4 * height, width + 2 * BORDER))  # blurred down the columns only
        rows = sliding_window_view(self.moments, DOWN.shape[1], axis=1)[:, :: len(DOWN)].mT
        columns = sliding_window_view(halfway, len(ACROSS), axis=1)[:, ::BLOCK].swapaxes(0, 1)
        self.products = [  # two factors, and where their product goes
            (DOWN, rows, halfway.reshape(*rows.shape[:2], len(DOWN), -1)),
            (columns, ACROSS, self.means.reshape(4 * height, -1, BLOCK).swapaxes(0, 1)),
        ]

    def __call__(self, a: NDArray, b: NDArray) -> Floats:
        """It holds until the next call. A tile at the image's edge may be smaller than the buffers."""
        height, width = a.shape
        if np.array_equal(a, b):  # as in the black corners
            return np.ones((height - 2 * BORDER, width - 2 * BORDER))
        x, y, both, error = self.moments
        x[:height, :width], y[:height, :width] = a, b
        np.multiply(x, y, out=both)
        np.square(np.subtract(x, y, out=error), out=error)
        for first, second, result in self.products:
            np.matmul(first, second, out=result)

        # As x² + y² = 2xy + (x - y)², each of SSIM's two factors is agreement / (agreement + disagreement):
        # of the means, and of the deviations from them. Both are halved here, and worked out in place.
        mean_x, mean_y, covariance, error_variance = self.means
        bias = np.square(np.subtract(mean_x, mean_y, out=self.spare), out=self.spare)
        mean_product = np.multiply(mean_x, mean_y, out=mean_x)
        covariance -= mean_product
        error_variance -= bias
        mean_product += self.c1 / 2
        covariance += self.c2 / 2
        cv2.scaleAdd(bias, 0.5, mean_product, bias)
        cv2.scaleAdd(error_variance, 0.5, covariance, error_variance)
        values = np.multiply(mean_product, covariance, out=covariance)
        values /= np.multiply(bias, error_variance, out=bias)
        return values[: height - 2 * BORDER, : width - 2 * BORDER]
