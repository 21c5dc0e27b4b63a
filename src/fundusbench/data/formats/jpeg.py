"""Decoding a JPEG strictly. Pillow hides libjpeg's reports of corrupt data, and gives a scrambled picture."""

import re

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from fundusbench.errors import BenchError

STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker")
END = b"\xff\xd9"
MOST_PADDING = 4096


def decode_strictly(content: bytes, colours: str, size: tuple[int, int]) -> NDArray[np.uint8] | None:
    """The samples, reduced as far as `size` allows. None if libjpeg stops at something other than damage."""
    try:
        return simplejpeg.decode_jpeg(content, colours, min_width=size[0], min_height=size[1], strict=True)
    except ValueError as report:
        if _means_damage(str(report), content):
            raise BenchError(f"damaged or cut off ({report})") from None
        return None


def _means_damage(report: str, content: bytes) -> bool:
    """Some cameras leave stray bytes in the header, or pad the end with zeros. The picture is whole then."""
    if (stray := STRAY_BYTES.search(report)) and _header_is_sound(content):
        return not (int(stray[1]) <= MOST_PADDING and bytes(int(stray[1])) + END in content)
    return not stray and report.startswith(("Corrupt JPEG data", "Premature end", "Inconsistent progression"))


def _header_is_sound(content: bytes) -> bool:
    try:
        simplejpeg.decode_jpeg_header(content, strict=True)
    except ValueError:
        return False
    return True
