"""Finding photographs that are copies of one another, even if they were resized or saved again.

Two things survive such copying: the pattern of the vessels, and the lighting. A second photograph of the
same eye can share the first, and any photograph from the same camera the second, so a copy must share both.
docs/datasets.md has the measurements behind the thresholds.
"""

import hashlib
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.images import Image

SIDE = 64
BLOCKS = 8  # lighting is the mean colour of BLOCKS × BLOCKS parts of the field
SKETCH = np.dtype([("pattern", np.int8, (SIDE, SIDE)), ("lighting", np.float16, (BLOCKS, BLOCKS, 3))])
Sketches = NDArray[np.void]
Floats = NDArray[np.float32]

ALIKE = 0.7  # the correlation of two patterns, above which the same lighting makes a copy
SAME_LIGHTING = 1.5  # root mean square difference, in 8-bit levels
UNMISTAKABLE = 0.95  # the correlation that makes a copy even if its brightness or colours were changed

GROUP = 512  # sketches that are compared all with all
ROUNDS = 48


def sketch(image: Image, mask: Image) -> Sketches:
    """What is kept of a crop, as an array of one."""
    # The field is stretched to a square, so a copy that was squashed into one gets the same sketch.
    left, top, width, height = cv2.boundingRect(mask)
    small, covered = (
        cv2.resize(
            each[top : top + height, left : left + width].astype(np.float32),
            (SIDE, SIDE),
            interpolation=cv2.INTER_AREA,
        )
        for each in (image, mask)
    )
    # The rim is left out: it looks alike in all photographs.
    inside = cv2.erode((covered > 250).astype(np.float32), np.ones((7, 7)), borderValue=0)

    def local_mean(values: NDArray[np.integer | np.floating], sigma: float) -> Floats:
        weight = cv2.GaussianBlur(inside, (0, 0), sigma) + 1e-6
        return np.asarray(cv2.GaussianBlur(values * inside, (0, 0), sigma) / weight, np.float32)

    band = local_mean(small[..., 1], 0.6) - local_mean(small[..., 1], 1.5)
    # Evening out the contrast stops the optic disc, which all eyes have, from outweighing the vessels.
    pattern = inside * band / np.sqrt(local_mean(band**2, 4) + 0.3**2)
    made = np.zeros(1, SKETCH)
    made["pattern"] = np.clip(np.rint(16 * pattern), -127, 127)
    sums, areas = (
        each.reshape(BLOCKS, SIDE // BLOCKS, BLOCKS, SIDE // BLOCKS, -1).mean(axis=(1, 3))
        for each in (small * inside[..., None], inside)
    )
    made["lighting"] = sums / np.where(areas > 0.5, areas, np.nan)
    return made


def likeness(one: np.void, other: np.void) -> tuple[float, float]:
    """The correlation of two sketches' patterns, and the difference in their lighting."""
    first, second = unit_rows(np.stack([one["pattern"], other["pattern"]]))
    difference = one["lighting"].astype(np.float32) - other["lighting"]
    difference = difference[~np.isnan(difference)]
    return float(first @ second), float(np.sqrt(np.mean(difference**2))) if difference.size else np.inf


def are_copies(one: np.void, other: np.void) -> bool:
    correlation, difference = likeness(one, other)
    alike = correlation > ALIKE and difference < SAME_LIGHTING
    return alike or correlation > UNMISTAKABLE


def find_copies(sketches: Sketches) -> list[tuple[int, int]]:
    """Pairs of places in `sketches`, which between them link each picture to all its copies."""
    first: dict[bytes, int] = {}
    pairs = set()
    for place, each in enumerate(sketches):  # so that a thousand equal files do not make a million pairs
        if (original := first.setdefault(hashlib.sha256(each.tobytes()).digest(), place)) != place:
            pairs.add((original, place))
    distinct = np.array(list(first.values()), int)
    coarse = np.empty((len(distinct), (SIDE // 2) ** 2), np.float32)
    for row, place in zip(coarse, distinct, strict=True):
        pattern = sketches[place]["pattern"].astype(np.float32)
        row[:] = unit_rows(cv2.resize(pattern, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)[None])[0]
    for one, other in neighbours(coarse):
        if are_copies(sketches[distinct[one]], sketches[distinct[other]]):
            pairs.add((int(distinct[one]), int(distinct[other])))
    return sorted(pairs)


def neighbours(vectors: Floats) -> set[tuple[int, int]]:
    """The pairs of unit vectors that are nearly `ALIKE` or closer, in n log n time.

    Each round cuts the vectors into small groups along random directions. Close vectors often stay
    together, and so meet in one round or another (a forest of random projection trees).
    """
    random = np.random.default_rng(0)
    depth = (max(len(vectors) - 1, 0) // GROUP).bit_length()
    found: set[tuple[int, int]] = set()
    for _ in range(ROUNDS if depth else 1):
        heights = vectors @ random.standard_normal((vectors.shape[1], depth), np.float32)
        for group in halved(np.arange(len(vectors)), heights):
            members = vectors[group]
            rows, columns = np.nonzero(members @ members.T > ALIKE - 0.05)
            found.update(
                zip(
                    group[rows[rows < columns]].tolist(), group[columns[rows < columns]].tolist(), strict=True
                )
            )
    return found


def halved(places: NDArray[np.int_], heights: Floats) -> Iterator[NDArray[np.int_]]:
    """Split at the median of each column of `heights` in turn."""
    if not heights.shape[1]:
        yield np.sort(places)
        return
    for half in np.array_split(places[np.argsort(heights[places, 0])], 2):
        yield from halved(half, heights[:, 1:])


def unit_rows(patterns: NDArray[np.number]) -> Floats:
    rows = patterns.reshape(len(patterns), -1).astype(np.float32)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
