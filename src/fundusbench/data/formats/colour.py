"""From a file's own depth and colours to sRGB of 8 or 16 bits."""

import io
import itertools
from functools import lru_cache

import imagecodecs
import numpy as np
import PIL.ImageCms
from numpy.typing import NDArray

from fundusbench.data.formats.stored import Pixels, Stored
from fundusbench.errors import BenchError

SENSOR_BITS = 14  # cameras put up to this many bits into a 16-bit file, unscaled
SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}  # by the number of channels
SRGB_TOLERANCE = 3  # grey levels by which the many profiles that stand for sRGB differ


def as_srgb(stored: Stored, bits: int | None) -> Pixels:
    samples = _full_range(stored.samples, _white(stored, bits))
    if stored.profile and _changes_colours(stored.profile, samples.shape[2]):
        return _converted(samples, stored.profile)
    return without_profile(samples)


def without_profile(samples: NDArray) -> NDArray:
    """Three channels from one, three or four."""
    if samples.shape[2] == 4:
        paper = np.iinfo(samples.dtype).max
        return np.rint((paper - samples[..., :3]) * (1 - samples[..., 3:] / np.float32(paper))).astype(
            samples.dtype
        )
    return np.ascontiguousarray(samples if samples.shape[2] == 3 else np.dstack([samples] * 3))


def _white(stored: Stored, bits: int | None) -> int:
    """The value that stands for white. A dark 16-bit picture and a bright 12-bit one are the same numbers."""
    if stored.white != 65535 or not 0 < (brightest := int(stored.samples.max())) < 2**SENSOR_BITS:
        return stored.white
    if not (stored.samples % np.uint16(257)).any() and brightest > 257:  # 8 bits, scaled to 16
        return stored.white
    if bits and brightest < 2**bits:
        return 2**bits - 1
    likely = next(depth for depth in (8, 10, 12, 14) if brightest < 2**depth)
    raise BenchError(
        f"is stored in 16 bits, but its brightest value is {brightest:,}, as in {likely}-bit data. State the "
        f"depth with --bits {likely} (--bits 16 if it is that dark). In a data set, scale it to 16 bits."
    )


def _full_range(samples: NDArray, white: int) -> Pixels:
    depth = np.uint8 if white <= 255 and samples.dtype.kind != "f" else np.uint16
    if samples.dtype == depth and white == np.iinfo(depth).max:
        return samples
    if not 0 <= (low := samples.min()) <= (high := samples.max()) <= white:
        kind = "floating-point values" if samples.dtype.kind == "f" else "values"
        raise BenchError(f"its {kind} run from {low:g} to {high:g}, and must lie between 0 and {white}")
    return np.rint(samples.astype(np.float32) * np.float32(np.iinfo(depth).max / white)).astype(depth)


@lru_cache(16)
def _changes_colours(profile: bytes, channels: int) -> bool:
    """Profiles are judged by what they do, as their names are free text."""
    levels = itertools.product([0, 8, 16, 32, 64, 128, 192, 255], repeat=channels)
    colours = np.array([list(levels)], np.uint8)
    try:
        space = PIL.ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.xcolor_space
        if space.strip().lower() != SPACES[channels]:  # left over from before a conversion, say to grey
            return False
        change = _converted(colours, profile).astype(int) - without_profile(colours)
    except (OSError, imagecodecs.CmsError):
        raise BenchError("its colour profile is damaged: save it again as sRGB") from None
    return bool(np.abs(change).max() > SRGB_TOLERANCE)


def _converted(samples: Pixels, profile: bytes) -> Pixels:
    grey = samples.shape[2] == 1
    converted = imagecodecs.cms_transform(
        np.ascontiguousarray(samples[..., 0] if grey else samples),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=SPACES[samples.shape[2]],
        outcolorspace="rgb",
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION,
    )
    return without_profile(converted[..., 1:2]) if grey else converted  # rounding must not tint grey


def eight_bits(pixels: Pixels) -> NDArray[np.uint8]:
    return np.asarray(pixels if pixels.dtype == np.uint8 else pixels >> 8, np.uint8)


def sixteen_bits(pixels: Pixels) -> NDArray[np.uint16]:
    return np.asarray(pixels if pixels.dtype == np.uint16 else pixels * np.uint16(257), np.uint16)
