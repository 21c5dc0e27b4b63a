"""Cataract haze, defocus, sensor noise and JPEG, at 512 px. Only the shipped weights know them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusbench.data.field import SIDE
from fundusbench.data.images import Image

Light = NDArray[np.float32]  # like an image, but not yet rounded

# At the three severities.
VEILS = (0.2, 0.4, 0.6)  # the share of the light that is scattered, where the haze is thickest
APERTURES = (2, 4, 8)  # radii in pixels
NOISES = ((0.2, 2.0), (0.8, 6.0), (3.0, 12.0))  # the shot noise's variance per level, and the read noise
QUALITIES = (50, 20, 8)


def haze(light: Light, mask: Image, veils: tuple[float, float], random: np.random.Generator) -> Light:
    rows, columns = np.ogrid[:SIDE, :SIDE]
    row, column = random.uniform(0.3, 0.7, 2) * SIDE
    opacity = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * (0.5 * SIDE) ** 2))
    veil = random.uniform(*veils) * opacity[..., None]
    glow = light[mask > 0].mean(0).max() * np.array([1, random.uniform(0.75, 0.9), random.uniform(0.5, 0.7)])
    return (light * (1 - veil) + glow * veil).astype(np.float32)


def defocus(light: Light, radius: int) -> Light:
    aperture = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2).astype(np.float32)
    return np.asarray(cv2.filter2D(light, -1, aperture / aperture.sum()), np.float32).clip(0)


def noise(light: Light, shot: float, read: float, random: np.random.Generator) -> Image:
    return rounded(random.normal(light, np.sqrt(shot * light + read**2)))


def jpeg(image: Image, quality: int) -> Image:
    _, encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)


def rounded(light: NDArray[np.floating]) -> Image:
    return light.round().clip(0, 255).astype(np.uint8)


def one_fault(image: Image, mask: Image, fault: str, severity: int, random: np.random.Generator) -> Image:
    light, level = image.astype(np.float32), severity - 1
    if fault == "haze":
        spoilt = rounded(haze(light, mask, (VEILS[level],) * 2, random))
    elif fault == "defocus":
        spoilt = rounded(defocus(light, APERTURES[level]))
    elif fault == "noise":
        spoilt = noise(light, *NOISES[level], random)
    else:
        spoilt = jpeg(image, QUALITIES[level])
    return spoilt & mask[..., None]


def second_family(image: Image, mask: Image, random: np.random.Generator) -> Image:
    """All four at random strengths, in the order in which light meets them."""
    light = defocus(haze(image.astype(np.float32), mask, (0.25, 0.55), random), int(random.integers(2, 6)))
    noisy = noise(light, random.uniform(0.2, 0.8), random.uniform(2, 6), random)
    return jpeg(noisy, int(random.integers(25, 60))) & mask[..., None]
