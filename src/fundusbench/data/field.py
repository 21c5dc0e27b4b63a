"""Finding the camera's field of view, and cropping a photograph to it.

The result follows EyeQ's preprocessing (Fu et al., MICCAI 2019): the field, clipped to the frame,
centred on a black square. The circle is fitted to the outline of the lit region by consensus
instead of a Hough transform, which is much faster and also copes with short arcs.

Coordinates are (x, y) from the frame's corner, so the first pixel's centre is (0.5, 0.5).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.images import Image, naming, read_image, shrink
from fundusbench.errors import BenchError

SIDE = 512
SEARCH_SIDE = 512  # fields are sought in a copy with this many pixels squared
TOLERANCE = 1.5  # how far an outline may stray from its curve, in pixels of that copy
DARK, WHITE = 40, 200  # grey levels below and above which a surround lies

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Field:
    """The part of an ellipse, nearly always a circle, that lies inside a box."""

    centre: tuple[float, float]
    radii: tuple[float, float]
    box: tuple[int, int, int, int]  # left, top, right, bottom
    frame: tuple[int, int]  # the photograph's width and height

    @property
    def square(self) -> tuple[int, int, int]:
        """The left, top and side of the crop."""
        left, top, right, bottom = self.box
        side = max(right - left, bottom - top)
        x, y = (left + right - side) // 2, (top + bottom - side) // 2
        width, height = self.frame
        if width == height and max(abs(x), abs(y), width - side) <= 0.01 * width:
            return 0, 0, width  # already cropped: resampling again would only blur it
        return x, y, side

    def mask(self, size: int = SIDE) -> Image:
        """The field as it lies in a crop of this size."""
        x0, y0, side = self.square
        steps = (np.arange(size) + 0.5) * side / size
        return self._sample(x0 + steps, y0 + steps)

    def frame_mask(self) -> Image:
        """The field as it lies in the photograph."""
        return self._sample(np.arange(self.frame[0]) + 0.5, np.arange(self.frame[1]) + 0.5)

    def _sample(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> Image:
        left, top, right, bottom = self.box
        across = np.where((left < x) & (x < right), ((x - self.centre[0]) / self.radii[0]) ** 2, np.inf)
        down = np.where((top < y) & (y < bottom), ((y - self.centre[1]) / self.radii[1]) ** 2, np.inf)
        return (across <= 1 - down[:, None]).astype(np.uint8) * 255


def read_cropped(path: Path, bits: int | None = None) -> tuple[Image, Image]:
    """A photograph's crop and mask."""
    # A JPEG's reduced decode is not antialiased like ours, so it must leave us some shrinking to do.
    image = read_image(path, 4 * SIDE // 3, bits)
    with naming(path):
        field = find_field(image)
    if field.square[2] < 1.25 * SIDE < min(field.frame):  # a small field in a large frame
        image = read_image(path, bits=bits)
        with naming(path):
            field = find_field(image)
    return _masked_crop(image, field, SIDE)


def crop_photograph(image: Image, size: int = SIDE) -> tuple[Image, Image]:
    """The crop, black outside the field, and its mask."""
    return _masked_crop(image, find_field(image), size)


def _masked_crop(image: Image, field: Field, size: int) -> tuple[Image, Image]:
    mask = field.mask(size)
    return np.asarray(cv2.copyTo(crop(image, field, size), mask), np.uint8), mask


def crop(array: Image, field: Field, size: int = SIDE) -> Image:
    """The field's square from a photograph, mask or label, padded with black and resized."""
    x, y, side = field.square
    inside = array[max(y, 0) : y + side, max(x, 0) : x + side]
    top, left = max(-y, 0), max(-x, 0)
    square = np.zeros((side, side, *array.shape[2:]), np.uint8)
    square[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
    return shrink(square, size)


def find_field(image: Image) -> Field:
    """The field of view of a photograph of one eye, with a dark surround, a white one or none."""
    red, green, blue = cv2.split(_search_copy(image))
    level = cv2.medianBlur(cv2.max(cv2.max(red, green), blue), 5)
    picture = ~_white_surround(cv2.min(cv2.min(red, green), blue), level, image.shape[1])
    sample = level[::4, ::4][picture[::4, ::4]]
    darkest, bright = np.percentile(sample, [1, 95]) if sample.size else (0, 0)
    # Where the retina fills the frame, the darkest pixels are not a surround.
    black = darkest if darkest < min(bright / 3, DARK) else 0
    retina = sample[sample > black + max(2, (bright - black) / 8)]
    if retina.size == 0 or np.ptp(level) < 3:
        raise BenchError("no retina found: the frame is blank")
    lit, faint = (picture & (level > black + max(2, (np.median(retina) - black) / part)) for part in (8, 40))
    _check_one_eye(lit)
    for wider in (faint, picture):  # a second eye may be much darker
        if not wider.all() and np.count_nonzero(wider) > 1.05 * np.count_nonzero(lit):
            _check_one_eye(wider)
    return _fit_field(lit, image.shape)


def _white_surround(lowest: NDArray, highest: NDArray, width: int) -> NDArray[np.bool_]:
    """The white that spreads from the frame's corners, in the search copy of a photograph of `width`.

    `lowest` and `highest` are each pixel's extreme channels. White in one corner is glare, and white
    beside a dark corner is a caption.
    """
    corners = np.ix_([0, -1], [0, -1])
    white = lowest[corners] > WHITE
    if white.sum() < 2 or highest[corners].min() < DARK:
        return np.zeros(lowest.shape, bool)
    paper = lowest > np.median(lowest[corners][white]) - 16  # leaves room for a JPEG's ripples
    _, regions = cv2.connectedComponents(paper.astype(np.uint8))
    surround = paper & np.isin(regions, regions[corners])
    rim = 2 * math.ceil(lowest.shape[1] / width) + 1  # a pixel of the photograph is mixed with the white
    return cv2.dilate(surround.astype(np.uint8), np.ones((rim, rim), np.uint8)) > 0


def field_of_mask(mask: Image) -> Field:
    """The field of a given mask. Its crop keeps all of the mask, however round that is."""
    _check_one_eye(lit := _search_copy(mask) > 127)
    field = _fit_field(lit, mask.shape)
    left, top, width, height = cv2.boundingRect((mask > 127).astype(np.uint8))
    return replace(field, box=(left, top, left + width, top + height))


def _search_copy(array: Image) -> Image:
    height, width = array.shape[:2]
    scale = SEARCH_SIDE / np.sqrt(height * width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(cv2.resize(array, size, interpolation=cv2.INTER_LINEAR), np.uint8)


def _check_one_eye(lit: NDArray[np.bool_]) -> None:
    if any(_are_two_eyes(*lobes) for lobes in _lobes(lit)):
        raise BenchError("shows two or more eyes: save each as a file of its own")


def _lobes(lit: NDArray[np.bool_]) -> Iterator[list[NDArray[np.bool_]]]:
    """The two largest parts of the lit region, for each way in which it falls apart as it is worn down."""
    coarse = np.pad(lit[::4, ::4], 1).astype(np.uint8)
    depth = cv2.distanceTransform(coarse, cv2.DIST_L2, 5)[1:-1, 1:-1]
    for share in (0.3, 0.6, 0.85):  # a smaller eye is soon gone, and eyes that touch part late
        cores = (depth > share * depth.max()).astype(np.uint8)
        if cv2.connectedComponents(cores)[0] > 2:  # the background counts as one
            _, nearest = cv2.distanceTransformWithLabels(1 - cores, cv2.DIST_L2, 5)
            parts = nearest.astype(int).repeat(4, axis=0).repeat(4, axis=1)[: lit.shape[0], : lit.shape[1]]
            yield [lit & (parts == part) for part in np.argsort(np.bincount(parts[lit]))[-2:]]


def _are_two_eyes(*lobes: NDArray[np.bool_]) -> bool:
    """A shadow also splits one eye, but into lobes that share one field, or do not fill their own."""
    try:
        fields = [_fit_field(lobe, lobe.shape) for lobe in lobes]
    except BenchError:
        return False
    masks = [field.frame_mask() > 0 for field in fields]
    filled = min((lobe & mask).sum() / (lobe | mask).sum() for lobe, mask in zip(lobes, masks, strict=True))
    shared = (masks[0] & masks[1]).sum() / max(1, min(int(mask.sum()) for mask in masks))
    sides = [np.subtract(field.box[2:], field.box[:2]) for field in fields]
    return bool(filled > 0.9 and shared < 0.25 and all(side.max() < 2 * side.min() for side in sides))


def _fit_field(lit: NDArray[np.bool_], shape: tuple[int, ...]) -> Field:
    outline = _outline(lit)
    low, high = outline.min(axis=0), outline.max(axis=0)
    # Straight cuts lie on the bounding box, and say nothing about the circle.
    arcs = outline[((low + TOLERANCE < outline) & (outline < high - TOLERANCE)).all(axis=1)]
    centre, radii = _fit_curve(arcs, low, high)

    def is_cut(edge: Floats) -> NDArray[np.bool_]:
        """Whether the outline runs along a side. If not, the retina is only in shadow there."""
        along = (np.abs(outline - edge) < 5 * TOLERANCE).sum(axis=0)  # cuts can be soft and askew
        chord = 2 * radii[::-1] * np.sqrt(np.maximum(1 - ((edge - centre) / radii) ** 2, 0))
        return along > np.minimum(chord, (high - low)[::-1]) / 2

    radii = radii + 0.5  # the outline runs through the centres of the last lit pixels
    start = np.maximum(centre - radii, np.where(is_cut(low), low - 0.5, 0))
    end = np.minimum(centre + radii, np.where(is_cut(high), high + 0.5, np.inf))
    frame = shape[1], shape[0]
    scale = np.divide(frame, lit.shape[::-1])
    box = np.clip(np.rint([start * scale, end * scale]), 0, frame).astype(int)
    if (box[1] <= box[0]).any():
        raise BenchError("no retina found: the picture is too small")
    if np.ptp(box, axis=0).max() > 8 * np.ptp(box, axis=0).min():  # its square would also be enormous
        raise BenchError("no retina found: the lit part is a narrow strip")
    x, y = (centre * scale).tolist()
    radius_x, radius_y = (radii * scale).tolist()
    left, top, right, bottom = box.ravel().tolist()
    return Field((x, y), (radius_x, radius_y), (left, top, right, bottom), frame)


def _outline(lit: NDArray[np.bool_]) -> Floats:
    """The edge of the largest lit region, once lettering and thin bridges are removed."""
    opened = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 0.01 * lit.size:
        raise BenchError("no retina found: less than 1% of the frame is lit")
    return largest.reshape(-1, 2).astype(np.float64) + 0.5


def _fit_curve(arcs: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The centre and radii of the curve that the arcs follow, within the box from `low` to `high`."""
    middle, reach = (low + high) / 2, float(np.hypot(*(high - low))) / 2
    if len(arcs) >= 20:
        points = arcs[:: len(arcs) // 250 + 1] - middle
        centre, radii, support = _consensus(points, reach, circular=True)
        if support < 0.6:  # a shadow, or a photograph that was squashed into a square
            ellipse = _consensus(points, reach, circular=False)
            if ellipse[2] > 0.85:
                centre, radii, support = ellipse
        if support > 0.15:
            return middle + centre, radii
    return middle, np.full(2, reach + 1)  # no round edge in sight: the field is the whole box


def _consensus(points: Floats, reach: float, circular: bool) -> tuple[Floats, Floats, float]:
    """Fit ax² + by² + cx + dy = 1 by RANSAC. Returns centre, radii and the share of points on it."""
    squares = points**2
    terms = np.column_stack([squares.sum(axis=1) if circular else squares, points])

    def fit(rows: Floats) -> tuple[Floats, Floats, Floats]:
        """For each set of rows: the centre, the radii, and how far outside each point lies."""
        normal = rows.mT @ rows + 1e-6 * np.eye(terms.shape[1])
        solution = np.linalg.solve(normal, rows.sum(axis=1)[..., None])[..., 0]
        quadratic = np.maximum(solution[:, [0, -3]], 1e-12)  # a and b, which a circle shares
        centre = -solution[:, -2:] / (2 * quadratic)
        radii = np.sqrt((1 + (quadratic * centre**2).sum(axis=1, keepdims=True)) / quadratic)
        x, y = ((points[:, axis] - centre[:, [axis]]) / radii[:, [axis]] for axis in (0, 1))
        outside = (np.sqrt(x**2 + y**2) - 1) * radii.min(axis=1, keepdims=True)
        outside[radii.max(axis=1) > 2 * reach] = np.inf
        return centre, radii, outside

    # Multiples of irrational numbers spread evenly, and need no random generator.
    picks = np.outer(np.arange(1, 201), np.sqrt([2, 3, 5, 7][: terms.shape[1]])) % 1
    centre, radii, outside = fit(terms[(picks * len(points)).astype(int)])
    for _ in range(3):
        near = np.abs(outside) < TOLERANCE
        # Shadows only eat into the field, so light outside a curve counts against it.
        best = np.argmax(near.sum(axis=1) - (outside > 4 * TOLERANCE).sum(axis=1))
        centre, radii, outside = fit(terms[near[best]][None])
    return centre[0], radii[0], float(np.mean(np.abs(outside) < TOLERANCE))
