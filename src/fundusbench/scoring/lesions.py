"""How much of each real lesion's contrast is left in an image."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from fundusbench.data.images import Image
from fundusbench.data.sources.inventory import LESIONS, Lesion
from fundusbench.scoring.fidelity import Mask
from fundusbench.scoring.witness import distance_to

FEWEST_PIXELS = 4  # any smaller, and a lesion does not exist at this size
LEAST_CONTRAST = 0.04  # any fainter, and the share that is kept is noise
FADED = 0.7  # a lesion that keeps less than this


@dataclass(frozen=True)
class Kept:
    kind: Lesion
    pixels: int
    share: float  # of its contrast


def contrast_kept(before: Image, after: Image, labels: Mask, field: Mask) -> Iterator[Kept]:
    """Contrast is the mean of log(green + 8) in a lesion, minus that in a ring of healthy retina round it.

    `labels` has a channel for each of `LESIONS`.
    """
    levels = np.log(np.dstack([before[..., 1], after[..., 1]]) + 8.0)
    healthy = field & (distance_to(labels.sum(axis=2) > 0) > 1)
    for channel, kind in enumerate(LESIONS):
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(
            (labels[..., channel] & field).astype(np.uint8)
        )
        for number, (left, top, width, height, pixels) in enumerate(boxes.tolist()):
            if number == 0 or pixels < FEWEST_PIXELS:
                continue
            reach = 3 + round(pixels**0.5 / 4)
            around = np.s_[
                max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach
            ]
            inside = numbers[around] == number
            if (ring := healthy[around] & (distance_to(inside) <= reach)).any():
                own, left_over = levels[around][inside].mean(0) - levels[around][ring].mean(0)
                if abs(own) >= LEAST_CONTRAST:
                    yield Kept(kind, pixels, float(left_over / own))
