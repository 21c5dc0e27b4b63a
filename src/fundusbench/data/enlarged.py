"""Outputs at their labels' own size, for the topology task. A large set would not fit in memory so."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from fundusbench.data.filters import blurred
from fundusbench.data.images import Image

Window = tuple[slice, slice]

HELD_PIXELS = 50_000_000  # of examples, at 4 bytes each; the crops of any further ones are made on demand
LIGHTING = 50  # the local mean is a Gaussian's, whose σ is the image's side over this


def local_contrast(image: np.ndarray, side: int | None = None) -> Image:
    """The difference from the local mean, four times as strong, on grey. `side` is the whole image's.

    Enlarged vessels are faint beside the lighting. On raw colours, some seeds never learn to find any.
    """
    levels = image.astype(np.float32)
    detail = levels - blurred(levels, (side or len(image)) / LIGHTING)
    return (128 + 4 * detail).round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Enlarged:
    """The local contrast of an enlarged output, computed for the window that is asked for."""

    output: Image
    side: int

    def __len__(self) -> int:
        return self.side

    def __getitem__(self, window: Window) -> Image:
        reach = math.ceil(4 * self.side / LIGHTING) + 1  # OpenCV cuts a Gaussian off at 4 σ
        (top, bottom, _), (left, right, _) = (each.indices(self.side) for each in window)
        above, before = min(top, reach), min(left, reach)
        image = cv2.resize(self.output, (self.side, self.side), interpolation=cv2.INTER_CUBIC)
        around = local_contrast(image[top - above : bottom + reach, left - before : right + reach], self.side)
        return around[above : above + bottom - top, before : before + right - left]


class CompressedLabel:
    def __init__(self, label: Image) -> None:
        self.side, self.bits = len(label), zlib.compress(np.packbits(label, axis=1).tobytes(), 1)

    def __getitem__(self, window: Window) -> Image:
        packed = np.frombuffer(zlib.decompress(self.bits), np.uint8).reshape(self.side, -1)
        return np.unpackbits(packed[window[0]], axis=1, count=self.side)[:, window[1]] * np.uint8(255)


def training_examples(labelled: Iterable[tuple[Image, Image]]) -> list[tuple[Image, Image]]:
    """From outputs and their square labels. Training only asks an example for its side and for crops."""
    examples, pixels = [], 0
    for output, label in labelled:
        image, pixels = Enlarged(output, len(label)), pixels + label.size
        if pixels <= HELD_PIXELS:
            examples.append((image[:, :], label))
        else:
            examples.append((cast(Image, image), cast(Image, CompressedLabel(label))))
    return examples
