"""A photograph, with what is known of it before any method has seen it."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from fundusbench.data.field import SEARCH_SIDE, Field, crop, find_field
from fundusbench.data.filters import blurred
from fundusbench.data.formats.colour import eight_bits
from fundusbench.data.images import Image, shrink
from fundusbench.errors import BenchError
from fundusbench.restoring.signal import find_no_signal
from fundusbench.restoring.view import SIDE, View

NARROWEST = 8  # a frame's long side over its short one. The crop is a square on the long side.
VERY_DARK = 16  # a grey level that less than a tenth of such a frame exceeds
FLAGGED = {"Glare": 0.02, "Deep shadow": 0.01}  # shares of the field. A clipped optic cup is smaller.


type Sample = np.uint8 | np.uint16


class Photograph[Depth: Sample]:
    """From an H×W×3 array of 8-bit or 16-bit RGB. With `insist`, a frame without a field is all field."""

    def __init__(self, pixels: NDArray[Depth], insist: bool = False) -> None:
        self.pixels = pixels = np.ascontiguousarray(pixels)
        if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype not in (np.uint8, np.uint16):
            raise BenchError(
                f"need an H×W×3 array of uint8 or uint16, not {list(pixels.shape)} of {pixels.dtype}"
            )
        self.image = eight_bits(pixels)
        try:
            self.field = find_field(brightened(self.image))
        except BenchError:
            height, width = pixels.shape[:2]
            if not insist or max(height, width) > NARROWEST * min(height, width):
                raise
            self.field = Field(
                (width / 2, height / 2), (width, height), (0, 0, width, height), (width, height)
            )
        self.view = small_view(self.image, self.field, SIDE)
        self.no_signal = find_no_signal(self.view)

    def view_at(self, size: int) -> View:
        return self.view if size == SIDE else small_view(self.image, self.field, size)

    @property
    def flags(self) -> list[str]:
        """In words, each kind of loss that covers much of the field."""
        return [
            f"{cause} hides {share:.0%} of the field"
            for (cause, least), share in zip(FLAGGED.items(), self.no_signal.shares, strict=True)
            if share >= least
        ]


def small_view(image: Image, field: Field, size: int) -> View:
    """The crop and its mask, as the benchmark makes them. One that has the right size is not resampled."""
    mask, square = field.mask(), crop(image, field, field.square[2])
    if len(square) == size:
        mask = shrink(mask, size)
        return View(square * (mask[..., None] > 0), mask)
    return View(shrink(quickly_shrunk(square, len(mask)) & mask[..., None], size), shrink(mask, size))


def quickly_shrunk(image: Image, size: int) -> Image:
    """`shrink` to within a grey level, and five times as fast for a large image."""
    planes = torch.from_numpy(image)[None].permute(0, 3, 1, 2)
    return F.interpolate(planes, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()


def brightened(image: Image) -> Image:
    """For finding the field. A very dark one is a grey level or two above its surround, as its noise is."""
    step = max(1, min(image.shape[:2]) // 64)
    level = np.percentile(image[::step, ::step].max(axis=2), 90)
    if level >= VERY_DARK:
        return image
    smooth = blurred(np.maximum(image[..., 0], image[..., 1]), len(image) / SEARCH_SIDE)
    return np.dstack(
        [np.asarray(cv2.convertScaleAbs(smooth, alpha=2 * VERY_DARK / max(level, 4)), np.uint8)] * 3
    )
