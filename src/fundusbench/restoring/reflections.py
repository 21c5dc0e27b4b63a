"""Keeping reflections from turning into dark marks, which look like lesions.

A method takes a reflection for a dust spot, and may subtract too much. Sharp ones are hidden from it.
Soft ones look too much like an optic disc or an exudate to hide, so the method's result is checked instead.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.filters import Floats, blurred, local_mean
from fundusbench.data.images import Image
from fundusbench.restoring.view import Region, View, square

GLINT = 110  # grey levels above its surroundings, in a pixel's darkest channel
BRIGHT = 8  # the same, for a soft reflection
DARK = 3.5  # grey levels below its surroundings, for a mark
DEEPENING = 2  # how far a method may deepen a dip that the input has, beyond brightening it
WIDTHS = (2, 3.3, 5.5, 9, 15)  # the σ of the spots that are sought
REACH = 4  # a spot's surroundings lie at this many σ
RAYS = np.exp(2j * np.pi * np.arange(24) / 24)[:, None] * np.linspace(0, REACH, 13)  # x + iy, for σ = 1


def without_glints(view: Image, mask: Image) -> Image:
    """Paint out small white reflections, so that they come through as they are."""
    wide, narrow = (np.ones((len(view) // part | 1,) * 2, np.uint8) for part in (16, 50))
    excess = cv2.morphologyEx(np.minimum.reduce(cv2.split(view)), cv2.MORPH_TOPHAT, wide)
    edges = cv2.morphologyEx(excess, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    sharp = cv2.dilate(edges, wide) > GLINT  # an optic cup can be as bright, but fades gradually
    glints = (excess > GLINT) & sharp & (cv2.erode(mask, wide, borderValue=(0,)) == 255)
    if not glints.any():
        return view
    return np.asarray(
        cv2.inpaint(view, cv2.dilate(glints.astype(np.uint8), narrow), 3, cv2.INPAINT_TELEA), np.uint8
    )


def overcorrected(view: View, output: Image) -> Region:
    """The bright spots that `output` makes darker than their surroundings, at their centre or in a ring.

    Brightness is followed along rays from each spot's centre. The median ray ignores vessels.
    """
    field = view.interior(2)
    before, after = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (view.image, output))
    spoilt = np.zeros(field.shape, np.uint8)
    for width in WIDTHS:
        centres = bright_spots(before, field, width)
        if centres.size == 0:
            continue
        points = centres[:, None, None] + width * RAYS
        inside = along(field.astype(np.float32), points)[..., -1] > 0.99
        inside &= opposite(inside)  # only diameters count, across which a slope cancels
        old, new = (along(blurred(level, width / 4), points) for level in (before, after))
        falling = (inside & (old[..., 0] > old[..., -1] + BRIGHT)).sum(1)
        is_spot = (falling > 0.8 * inside.sum(1)) & (inside.sum(1) >= 6)
        dip, mark = (depth((rays + opposite(rays)) / 2, inside) for rays in (old, new))
        brightening = np.maximum(new[..., -1].sum(1) / np.maximum(old[..., -1].sum(1), 1), 1)
        for centre in centres[is_spot & (mark > DARK + DEEPENING * brightening * dip)]:
            cv2.circle(spoilt, (int(centre.real), int(centre.imag)), round(REACH * width), (1,), -1)
    return spoilt > 0


def opposite(rays: NDArray) -> NDArray:
    return np.roll(rays, len(RAYS) // 2, axis=1)


def depth(rays: Floats, inside: Region) -> Floats:
    """For each spot, how far its median ray sinks below its end."""
    rises = np.sort(np.where(inside[..., None], rays - rays[..., -1:], 255), axis=1)
    return np.maximum(-rises[np.arange(len(rays)), inside.sum(1) // 2].min(1), 0)


def bright_spots(level: NDArray, field: Region, width: float) -> NDArray[np.complex128]:
    """The peaks of a difference of Gaussians, as x + iy."""
    step = max(1, int(width / 2))  # wide spots are sought in a smaller copy
    level, field = blurred(level, step / 2)[::step, ::step], field[::step, ::step]
    excess = local_mean(level, field, width / step) - local_mean(level, field, 2 * width / step)
    y, x = np.nonzero((excess == cv2.dilate(excess, square(2))) & (excess > BRIGHT / 4) & field)
    return step * (x + 1j * y)


def along(level: Floats, points: NDArray[np.complex128]) -> Floats:
    """The values at these points, and 0 beyond the frame."""
    x, y = (part.reshape(len(points), -1).astype(np.float32) for part in (points.real, points.imag))
    return np.asarray(cv2.remap(level, x, y, cv2.INTER_LINEAR), np.float32).reshape(points.shape)
