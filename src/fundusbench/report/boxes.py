"""Where a close-up lies."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter, uniform_filter
from skimage.filters import sato

from fundusbench.data.images import Image
from fundusbench.report.figure_choice import Box

VESSEL_SHARE = 0.1  # of a field of view, roughly


class Square(NamedTuple):
    """In pixels."""

    top: int
    left: int
    side: int

    @classmethod
    def of(cls, box: Box, size: int) -> "Square":
        side = max(round(box.side * size), 1)
        return cls(min(round(box.top * size), size - side), min(round(box.left * size), size - side), side)

    def cut(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.top + self.side, self.left : self.left + self.side]


def busiest(vessels: np.ndarray, side: int) -> Square:
    """The square with the most vessel."""
    density = uniform_filter(vessels.astype(float), side, mode="constant")
    top, left = np.clip(
        np.array(np.unravel_index(density.argmax(), density.shape)) - side // 2, 0, len(vessels) - side
    )
    return Square(int(top), int(left), side)


def dark_lines(photograph: Image, mask: Image) -> np.ndarray:
    """The vessels of a photograph that has no labels, well enough to place a box."""
    scale = max(len(photograph) / 256, 0.6)
    inside = minimum_filter(mask > 127, 2 * round(7 * scale) + 1, mode="constant")  # the rim is a line too
    ridges = sato(np.log(photograph[..., 1] + 8.0), sigmas=[scale, 2 * scale]) * inside
    return ridges > np.quantile(ridges, 1 - VESSEL_SHARE * inside.mean())
