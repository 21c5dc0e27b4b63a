"""The second-photograph test: another photograph of the same eye is the witness of what a method reveals.

The two share their anatomy, but not their noise, dust or shadows. The witness is often poor too, so only
its raw pixels are used, and no segmenter's opinion of it.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.morphology import skeletonize

from fundusbench.data.filters import Floats, local_mean
from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import Mask

# In pixels of a frame of this side, and scaled with it.
FRAME = 288
MARGIN = 5  # at the edge of either field of view
BAND = 0.8, 3.0  # the two blurs between which vessels lie
WINDOW = 8.0  # of the local correlation
NEAR = 2.0  # a centreline this close to a vessel is that vessel

LEAST_ENERGY = 0.05  # in squared grey levels; it keeps flat regions from agreeing by chance

CONFIRMED, UNCONFIRMED, LOST = 1, 2, 3  # in marks.npy: added centreline on dark in the witness, or not


@dataclass(frozen=True)
class Centreline:
    pixels: Mask
    confirmed: float  # its length by the witness: invented vessels come to 0 on average

    @property
    def length(self) -> int:
        return int(self.pixels.sum())


class Witness:
    """A second photograph, laid over the first. `field` is the first one's."""

    def __init__(self, image: Image, own_field: Mask, field: Mask) -> None:
        self.field, self.scale = field, len(image) / FRAME
        self.overlap = distance_to(np.pad(~(field & own_field), 1, constant_values=True))[1:-1, 1:-1] > (
            MARGIN * self.scale
        )
        self.band = self.band_of(image, own_field)
        self.dark = self.band < 0

    def band_of(self, image: Image, field: Mask) -> Floats:
        fine, coarse = (local_mean(image[..., 1], field, each * self.scale) for each in BAND)
        return fine - coarse

    def detail_agreement(self, output: Image) -> float:
        """The local correlation of the two bands. Contrast alone does not move it."""
        ours, theirs = self.band_of(output, self.field), self.band
        shared, own, other = (
            local_mean(product, self.overlap, WINDOW * self.scale)
            for product in (ours * theirs, ours**2, theirs**2)
        )
        return float((shared / np.sqrt((own + LEAST_ENERGY) * (other + LEAST_ENERGY)))[self.overlap].mean())

    def centreline(self, vessels: Mask, apart_from: Mask | None = None) -> Centreline:
        """Within the overlap. With `apart_from`, only where that map has no vessel nearby.

        Chance is the dark share of just those places. Over the whole overlap it would count the known
        vessels too, and a clear witness would put invented vessels well under 0.
        """
        places = self.overlap
        if apart_from is not None:
            places = places & (distance_to(apart_from) > max(NEAR * self.scale, 1))
        pixels, chance = skeletonize(vessels) & places, self.dark[places].sum() / (places.sum() + 1)
        return Centreline(pixels, float((self.dark[pixels].sum() - chance * pixels.sum()) / (1 - chance)))


def distance_to(marked: Mask) -> Floats:
    return np.asarray(
        cv2.distanceTransform(np.uint8(1) - marked, cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32
    )
