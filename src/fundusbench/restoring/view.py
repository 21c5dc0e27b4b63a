"""The small copy of a photograph that the guards examine, and the filters that they share."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.filters import Floats
from fundusbench.data.images import Image

SIDE = 256  # the guards' lengths are in pixels of a crop of this size

Region = NDArray[np.bool_]


@dataclass(frozen=True)
class View:
    """A crop, black outside the field, and its mask, which is grey where a pixel straddles the rim."""

    image: Image
    mask: Image

    def interior(self, margin: int) -> Region:
        """The field without this many pixels along its rim."""
        return cv2.erode(self.mask, square(margin), borderValue=(0,)) == 255


def square(reach: int) -> Image:
    return np.ones((2 * reach + 1,) * 2, np.uint8)


def disc(radius: int) -> Image:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2), np.uint8)


def distance_to(region: Region) -> Floats:
    return np.asarray(cv2.distanceTransform((~region).astype(np.uint8), cv2.DIST_L2, 5), np.float32)


def without_specks(region: Region, radius: int) -> Region:
    return cv2.morphologyEx(region.astype(np.uint8), cv2.MORPH_OPEN, disc(radius)) > 0


def feathered(region: Region, reach: float) -> Floats:
    """1 in the region, falling smoothly to 0 at `reach` pixels from it."""
    nearness = np.clip(1 - distance_to(region) / reach, 0, 1)
    return np.asarray(nearness**2 * (3 - 2 * nearness), np.float32)
