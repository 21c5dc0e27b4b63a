"""Changes to a clean 512 px photograph that show what an enhancer keeps, and what it makes up.

No method trains on any of them.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.field import SIDE
from fundusbench.data.images import Image

LESIONS = 6  # of each kind
LESION_RADII = (3.0, 7.0)  # about 75 to 175 µm, in a field of 13 mm
DARK, BRIGHT = 1, 2
LESION_GAINS = {DARK: (0.85, 0.62, 0.68), BRIGHT: (1.2, 1.5, 1.15)}  # a dot haemorrhage; a hard exudate
GAPS, GAP_RADIUS = 4, 24
ROWS, COLUMNS = np.ogrid[:SIDE, :SIDE]


def scatter(
    allowed: NDArray[np.bool_], count: int, apart: int, random: np.random.Generator
) -> list[NDArray[np.float32]]:
    """For up to `count` random places that are `apart`: each pixel's distance from that place."""
    free = allowed.copy()
    distances: list[NDArray[np.float32]] = []
    while len(distances) < count and free.any():
        row, column = divmod(random.choice(np.flatnonzero(free)), SIDE)
        distances.append(np.sqrt(((ROWS - row) ** 2 + (COLUMNS - column) ** 2).astype(np.float32)))
        free &= distances[-1] > apart
    return distances


def inside(region: NDArray[np.bool_], margin: float) -> NDArray[np.bool_]:
    padded = np.pad(region, 1).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(padded, cv2.DIST_L2, 3))[1:-1, 1:-1] > margin


def plant_lesions(
    image: Image, mask: Image, vessels: NDArray[np.bool_], random: np.random.Generator
) -> tuple[Image, Image]:
    """The photograph with small lesions between its vessels, and a map of their surroundings by kind."""
    planted, kinds = image.astype(np.float32), np.zeros_like(mask)
    allowed = inside(mask > 0, 30) & inside(~vessels, 8)
    for number, distance in enumerate(scatter(allowed, 2 * LESIONS, 44, random)):
        kind, near = (DARK, BRIGHT)[number % 2], distance < 20
        cover = np.clip((random.uniform(*LESION_RADII) - distance[near]) / 2 + 0.5, 0, 1)[:, None]
        planted[near] *= 1 + cover * (np.array(LESION_GAINS[kind]) - 1)
        kinds[near] = kind
    return planted.round().clip(0, 255).astype(np.uint8), kinds


def erase_vessels(
    image: Image, mask: Image, vessels: NDArray[np.bool_], random: np.random.Generator
) -> tuple[Image, Image]:
    """The photograph with a few stretches of vessel painted out, and a map of the gaps, numbered from 1."""
    gaps, holes = np.zeros_like(mask), np.zeros_like(mask)
    for number, distance in enumerate(
        scatter(vessels & inside(mask > 0, 50), GAPS, 4 * GAP_RADIUS, random), 1
    ):
        holes[distance < GAP_RADIUS] = 1
        gaps[distance < 0.7 * GAP_RADIUS] = number  # a segmenter may rightly run on a little past a cut end
    holes[cv2.dilate(vessels.astype(np.uint8), np.ones((9, 9), np.uint8)) == 0] = 0
    return np.asarray(cv2.inpaint(image, holes, 5, cv2.INPAINT_TELEA), np.uint8), gaps
