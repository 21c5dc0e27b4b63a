"""Decoding a file. Pillow reads headers and 8-bit pictures. It would cut deeper ones to 8 bits."""

import ctypes
import logging
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from fundusbench.data.formats.identify import FORMATS, format_of, unsupported
from fundusbench.data.formats.jpeg import decode_strictly
from fundusbench.data.formats.stored import TOO_LARGE, Stored, check_pages, check_size, upright
from fundusbench.errors import BenchError

MP_ENTRIES = 0xB002  # the list of a JPEG's further pictures

# These libraries print their errors as well as returning them. Pillow has no switch for libtiff's.
with suppress(AttributeError, OSError):
    ctypes.CDLL(PIL.Image.core.__file__).TIFFSetErrorHandler(None)
for library in ("tifffile", "imagecodecs", "PIL"):
    logging.getLogger(library).addHandler(logging.NullHandler())


def decode(path: Path, at_least: int | None = None) -> Stored:
    """The one picture in a file. Errors give the cause, and leave it to the caller to name the file."""
    name = None
    try:
        if path.stat().st_size == 0:  # true of a pipe as well, which would never open
            raise BenchError("the file is empty")
        if (name := format_of(path)) is None:
            raise BenchError(f"damaged, or in none of the formats {', '.join(FORMATS)}")
        if name not in FORMATS:
            raise BenchError(unsupported(name))
        with warnings.catch_warnings(action="ignore"):
            return _decode(path, name, at_least)
    except (BenchError, ImportError, MemoryError):
        raise
    except PIL.Image.DecompressionBombError:
        raise BenchError(TOO_LARGE) from None
    except PIL.UnidentifiedImageError:
        raise BenchError(f"cannot be read: its {name} header is damaged, or of an unusual kind") from None
    except Exception as error:  # parsers meet damage with errors of many types
        reason = getattr(error, "strerror", None) or f"damaged or cut off ({' '.join(str(error).split())})"
        raise BenchError(f"cannot be read: {reason}") from error


def _decode(path: Path, name: str, at_least: int | None) -> Stored:
    if name == "DICOM":
        from fundusbench.data.formats.dicom import read_dicom  # pydicom is slow to import

        return read_dicom(path)
    if name == "TIFF":
        return _tiff(path)
    with PIL.Image.open(path, formats=[name]) as picture:
        check_size(*picture.size)
        check_pages(_page_sizes(picture))
        match name:
            case "JPEG":
                return _jpeg(path, picture, at_least)
            case "PNG":
                return _png(path, picture)
            case "PPM":
                return _ppm(path, picture)
            case "JPEG2000":
                return _jpeg2000(path, picture)
        return _by_pillow(picture)


def _page_sizes(picture: ImageFile) -> list[tuple[int, int]]:
    if picture.format != "MPO":
        return [picture.size] * getattr(picture, "n_frames", 1)
    # Behind a JPEG, cameras put a preview or a map of gains, and stereo cameras the second view.
    first, entries = (picture.size, picture.mode), picture.mpinfo[MP_ENTRIES]  # type: ignore[attr-defined]
    sizes = [picture.size]
    for index, entry in enumerate(entries[1:], 1):
        with suppress(Exception):  # editors drop those pictures, and leave them in the list
            picture.seek(index)
            if (picture.size, picture.mode) == first and "Thumbnail" not in entry["Attribute"]["MPType"]:
                sizes.append(picture.size)
    picture.seek(0)
    return sizes


def _by_pillow(picture: PIL.Image.Image) -> Stored:
    PIL.ImageOps.exif_transpose(picture, in_place=True)
    profile = picture.info.get("icc_profile")
    if picture.mode not in ("RGB", "L", "CMYK"):
        picture = picture.convert("L" if picture.mode in ("1", "LA") else "RGB")
    return Stored(np.atleast_3d(np.array(picture)), 255, profile)


def _jpeg(path: Path, picture: ImageFile, at_least: int | None) -> Stored:
    if at_least:
        picture.draft(None, (at_least, at_least))
    samples = decode_strictly(
        path.read_bytes(), "GRAY" if picture.mode == "L" else picture.mode, picture.size
    )
    if samples is None or picture.mode == "CMYK":  # Pillow knows which way round the inks are stored
        return _by_pillow(picture)
    return Stored(
        upright(samples, picture.getexif().get(Tag.Orientation)), 255, picture.info.get("icc_profile")
    )


def _png(path: Path, picture: ImageFile) -> Stored:
    with PIL.Image.open(path) as second:
        second.verify()  # the checksums, which decoding skips
    return _by_opencv(path, picture, 65535) if ";16" in str(picture.tile[0].args) else _by_pillow(picture)


def _ppm(path: Path, picture: ImageFile) -> Stored:
    match picture.tile[0].args:
        case (_, int(white)) if white > 255:
            return _by_opencv(path, picture, white)
        case "I;16B":
            return _by_opencv(path, picture, 65535)
    return _by_opencv(path, picture, 1) if picture.mode == "F" else _by_pillow(picture)


def _by_opencv(path: Path, picture: ImageFile, white: int) -> Stored:
    import cv2

    samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if samples is None:
        raise BenchError("cannot be read: damaged or cut off")
    return Stored(np.atleast_3d(samples)[..., ::-1], white, picture.info.get("icc_profile"))


def _jpeg2000(path: Path, picture: ImageFile) -> Stored:
    import imagecodecs
    import pydicom  # the package first: threads that begin at different modules of it can deadlock

    if picture.mode in ("P", "PA", "CMYK"):
        return _by_pillow(picture)
    content = path.read_bytes()
    samples = np.atleast_3d(imagecodecs.jpeg2k_decode(content, applyicc=True))
    bits = pydicom.pixels.utils.get_j2k_parameters(content).get("precision", 8 * samples.itemsize)
    return Stored(samples[..., : 3 if samples.shape[2] > 2 else 1], 2**bits - 1)


def _tiff(path: Path) -> Stored:
    from fundusbench.data.formats.tiff import only_page, read_deep

    with only_page(path) as page:
        if page.dtype is not None and page.dtype.itemsize > 1:
            return read_deep(page)
        number = page.index
    with PIL.Image.open(path, formats=["TIFF"]) as picture:
        picture.seek(number)
        return _by_pillow(picture)
