"""Reading, writing and shrinking images.

An image is an H×W×3 array of 8-bit RGB. A mask or a label is H×W, and 0 or 255.
The decoders are imported only to read a file, so training runs where their libraries are not installed.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from fundusbench.data.formats.stored import Pixels
from fundusbench.errors import BenchError

Image = NDArray[np.uint8]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the cause of a failure."""
    try:
        yield
    except BenchError as error:
        raise BenchError(f"{path}: {error}") from error.__cause__
    except MemoryError:
        raise BenchError(f"{path}: there is not enough memory for it") from None


def read_pixels(path: Path, at_least: int | None = None, bits: int | None = None) -> Pixels:
    """The upright picture in a file, whatever its name, as sRGB: of 16 bits if the file has more than 8.

    Transparency is ignored. With `at_least`, a JPEG may come at a half, a quarter or an eighth of its size,
    which is much faster, as long as its short side keeps that many pixels. `bits` is the depth of the data
    in a 16-bit file that uses less than a quarter of its range.
    """
    from fundusbench.data.formats.colour import as_srgb
    from fundusbench.data.formats.decoding import decode

    with naming(path):
        return as_srgb(decode(Path(path), at_least), bits)


def read_image(path: Path, at_least: int | None = None, bits: int | None = None) -> Image:
    """`read_pixels`, in 8 bits."""
    from fundusbench.data.formats.colour import eight_bits

    return eight_bits(read_pixels(path, at_least, bits))


def read_mask(path: Path) -> Image:
    """A binary mask or label, of any depth, whichever value marks it. A colour profile is ignored."""
    from fundusbench.data.formats.colour import without_profile
    from fundusbench.data.formats.decoding import decode

    with naming(path):
        level = without_profile(decode(Path(path)).samples).max(axis=2)
        if not np.isfinite(level.max()):
            raise BenchError("holds values that are not finite")
    return (level > max(level.max() / 2, 0)).astype(np.uint8) * 255


def write_png(path: Path, image: Image) -> None:
    """Write by rename, so that a killed job never leaves half a file under the final name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        # Photographs hardly compress: the default level is several times slower for little gain.
        PIL.Image.fromarray(image).save(partial, "PNG", compress_level=1)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def shrink(image: Image, size: int) -> Image:
    """Resize to `size`×`size` with antialiased bilinear interpolation."""
    if image.shape[:2] == (size, size):
        return image
    return np.array(PIL.Image.fromarray(image).resize((size, size), PIL.Image.Resampling.BILINEAR))
