"""Telling a fundus photograph, however poor, from any other picture.

A retina is smooth but for its vessels, and a fundus camera frames it with a round rim. A poor photograph
may show no vessels, a cropped one no rim and a red-free one no colour, so any one of the three is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from torch import Tensor

from fundusbench.data.filters import blurred
from fundusbench.data.images import Image
from fundusbench.restoring.change import CPU
from fundusbench.restoring.photograph import Photograph
from fundusbench.restoring.view import Region, View, distance_to, square
from fundusbench.training.vessels import load_segmenter, predict
from fundusbench.util.paths import PACKAGE

MARGIN = 10  # pixels along the rim, where flare has edges of its own
PEDESTAL = 20  # grey levels added to a brightness before dividing by it, so that noise in the dark is small


@dataclass(frozen=True)
class Looks:
    edges: float  # the step between neighbours, vessels aside, that 2% of the field exceeds, over its level
    texture: float  # the mean difference from a median filter, over the field's level
    alignment: float  # 1 if all edges are parallel or at right angles, as in what people make
    blue: float  # the share of the field that is vivid blue


MOST_WITH_RIM = Looks(edges=0.55, texture=0.07, alignment=1, blue=0.15)
MOST_WITHOUT_RIM = Looks(edges=0.22, texture=0.03, alignment=0.33, blue=0.05)
FEWEST_EDGES_WITH_RIM, FEWEST_EDGES_WITHOUT_RIM = 0.015, 0.02
SHORTEST_VESSEL = 50


def why_no_retina(photograph: Photograph) -> str | None:
    """The reason, in words, or None for a fundus photograph."""
    view, lost = photograph.view, photograph.no_signal
    judged = view.interior(MARGIN) & (distance_to(lost.glare | lost.shadow) > 4)
    if not judged.any():
        return "it is all glare or shadow"
    looks, rim, orange = measure(view, judged), has_rim(photograph), is_orange(view.image[judged])
    most = MOST_WITH_RIM if rim else MOST_WITHOUT_RIM
    if looks.edges > most.edges or looks.texture > most.texture:
        return "it has too many sharp edges"
    if looks.alignment > most.alignment and not orange:
        return "it has too many straight lines"
    if looks.blue > most.blue:
        return "it is too blue"
    if looks.edges < (FEWEST_EDGES_WITH_RIM if rim else FEWEST_EDGES_WITHOUT_RIM):
        return "it is featureless"
    if not (rim or orange or longest(vessels(view)) >= SHORTEST_VESSEL):
        return "it has no round field, no vessels, and not a retina's colour"
    return None


def measure(view: View, judged: Region) -> Looks:
    grey = cv2.cvtColor(view.image, cv2.COLOR_RGB2GRAY)
    ground = cv2.medianBlur(grey, 7)
    level = ground[judged].astype(np.float32) + PEDESTAL
    steps = cv2.morphologyEx(ground, cv2.MORPH_GRADIENT, square(1))[judged]
    red, green, blue = cv2.split(view.image)
    across, down = (cv2.Sobel(blurred(grey, 0.7), cv2.CV_32F, *axis)[judged] for axis in ((1, 0), (0, 1)))
    energy, direction = across**2 + down**2, np.arctan2(down, across)
    return Looks(
        edges=float(np.percentile(steps / level, 98)),
        texture=float(cv2.absdiff(grey, ground)[judged].mean()) / float(np.median(level)),
        alignment=float(abs(np.mean(energy * np.exp(4j * direction))) / (energy.mean() + 1e-6)),
        blue=float(np.mean(cv2.subtract(blue, cv2.max(red, green))[judged] > 60)),
    )


def is_orange(colours: Image) -> bool:
    red, green, blue = colours.T
    return bool(np.mean((red > 1.25 * green) & (red > 1.25 * blue)) > 0.8)


def has_rim(photograph: Photograph) -> bool:
    """Whether the field's curve cuts the corners off its box, and leaves a plain surround in them."""
    field = photograph.field
    left, top, right, bottom = field.box
    x, y = (np.linspace(start, end - 1, 128).astype(int) for start, end in ((left, right), (top, bottom)))
    radius = np.hypot((x - field.centre[0]) / field.radii[0], (y[:, None] - field.centre[1]) / field.radii[1])
    level = photograph.image[np.ix_(y, x)].max(axis=2)
    corners, inside = level[radius > 1.02], level[radius < 1]
    if (
        (radius[np.ix_([0, -1], [0, -1])] > 1.02).sum() < 3
        or corners.size < 0.002 * level.size
        or inside.size == 0
    ):
        return False
    low, middle, high = np.percentile(corners, [25, 50, 75])
    return bool(high - low < 12 and abs(np.median(inside) - middle) > max(high - low, min(middle, 40) / 2))


def vessels(view: View) -> Region:
    (likelihood,) = predict(segmenter(), [view.image], CPU)
    return (likelihood > 0.5) & view.interior(4)


@cache
def segmenter() -> Callable[[Tensor], Tensor]:
    return load_segmenter(PACKAGE / "weights/vessels", CPU)


def longest(region: Region) -> int:
    """The longer side of the largest box around a connected part."""
    boxes = cv2.connectedComponentsWithStats(region.view(np.uint8))[2]
    return int(boxes[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(initial=0))
