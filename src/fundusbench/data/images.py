"""Reading, writing and shrinking images.

An image is an H×W×3 array of 8-bit RGB. A mask or a label is H×W, and 0 or 255.
"""

import ctypes
import uuid
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from fundusbench.errors import BenchError

Image = NDArray[np.uint8]

MAX_MEGAPIXELS = 150
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "GIF")

# libtiff prints its errors as well as returning them, and Pillow has no switch for that.
with suppress(AttributeError, OSError):
    ctypes.CDLL(PIL.Image.core.__file__).TIFFSetErrorHandler(None)


def read_image(path: Path, at_least: int | None = None) -> Image:
    """The upright picture in a file, whatever its name. Transparency is ignored.

    With `at_least`, a JPEG may come at a half, a quarter or an eighth of its size, which is
    much faster, as long as its short side keeps that many pixels.
    """
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path, formats=FORMATS) as picture:
            if picture.width * picture.height > MAX_MEGAPIXELS * 1e6:
                raise PIL.Image.DecompressionBombError
            if at_least:
                picture.draft(None, (at_least, at_least))
            PIL.ImageOps.exif_transpose(picture, in_place=True)
            return _as_rgb(picture)
    except PIL.Image.DecompressionBombError:
        raise BenchError(f"{path}: over the limit of {MAX_MEGAPIXELS} megapixels; shrink it first") from None
    except PIL.UnidentifiedImageError:
        raise BenchError(f"{path}: empty, damaged or not an image ({', '.join(FORMATS)})") from None
    except Exception as error:  # Pillow's parsers meet damage with errors of many types
        reason = getattr(error, "strerror", None) or f"damaged or cut off ({error})"
        raise BenchError(f"{path}: cannot be read: {reason}") from error


def _as_rgb(picture: PIL.Image.Image) -> Image:
    if picture.mode.startswith("I"):  # Pillow scales 16-bit colour, but would clip 16-bit grey
        picture = PIL.Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))


def read_mask(path: Path) -> Image:
    """A binary mask or label, whether the file stores it as 0 and 255 or as 0 and 1."""
    level = read_image(path).max(axis=2)
    return (level > level.max() // 2).astype(np.uint8) * 255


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
