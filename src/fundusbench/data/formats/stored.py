"""A picture as its file stores it, and the limits that every decoder checks before it decodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fundusbench.errors import BenchError

Pixels = NDArray[np.uint8 | np.uint16]
"""H×W×3 of sRGB, where white is the type's largest value."""

MAX_MEGAPIXELS = 150
TOO_LARGE = f"over the limit of {MAX_MEGAPIXELS} megapixels; shrink it first"


@dataclass(frozen=True)
class Stored:
    samples: NDArray  # upright and without alpha: H×W×1 of grey, H×W×3 of RGB or H×W×4 of CMYK
    white: int = 255  # the largest value that the file's header allows
    profile: bytes | None = None  # ICC


def check_size(width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise BenchError(TOO_LARGE)


def check_pages(sizes: Sequence[tuple[int, int]]) -> None:
    """Pages may be two eyes, a series, or one picture's channels. No file says which."""
    if len(sizes) > 1:
        listed = ", ".join(f"{width}×{height}" for width, height in sizes[:4]) + ", …" * (len(sizes) > 4)
        raise BenchError(f"holds {len(sizes):,} pages ({listed}): save each photograph as a file of one page")


def upright(samples: NDArray, orientation: object) -> NDArray:
    """Undo an EXIF or TIFF orientation. Any value but 2 to 8 stands for none."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
