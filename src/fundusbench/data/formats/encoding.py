"""Encoding a result. Camera metadata, which may name a patient, is left behind."""

import io
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import PIL.Image

from fundusbench.data.formats.colour import eight_bits
from fundusbench.data.formats.identify import format_named, format_of, is_dicom
from fundusbench.data.formats.stored import Pixels
from fundusbench.errors import BenchError

SAVING: dict[str, dict[str, int]] = {
    # A retina's finest detail is a grey level or two. Even at quality 100, rounding to YCbCr blurs it.
    "JPEG": {"quality": 100, "subsampling": 0, "keep_rgb": True},
    "PNG": {"compress_level": 1},
    "WEBP": {"lossless": True, "method": 0, "quality": 0},  # here, quality is the effort spent
}


def encode(pixels: Pixels, target: Path, original: Path) -> bytes:
    """In the format of the target's extension, or else the original's, with all the bits that it can hold."""
    name = format_named(target) or format_of(original) or "PNG"
    if name == "DICOM":
        from fundusbench.data.formats.dicom import derived_dicom  # pydicom is slow to import

        return derived_dicom(pixels, original if is_dicom(original) else None)
    if name == "JPEG2000":
        container = "j2k" if target.suffix.lower() == ".j2k" else "jp2"
        return bytes(imagecodecs.jpeg2k_encode(pixels, codecformat=container, reversible=True))
    if pixels.dtype == np.uint16 and name in ("PNG", "TIFF", "PPM"):
        return cv2.imencode(f".{name.lower()}", pixels[..., ::-1])[1].tobytes()
    try:
        PIL.Image.fromarray(eight_bits(pixels)).save(file := io.BytesIO(), name, **SAVING.get(name, {}))
    except (ValueError, OSError) as error:  # larger than the format allows
        raise BenchError(f"cannot be saved as {name}: {error}") from None
    return file.getvalue()
