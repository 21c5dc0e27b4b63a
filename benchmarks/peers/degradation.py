"""cofe-Net's degradation model written plainly, as the reference for the fast renderer."""

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from fundusbench.data.degradation.cofenet import Draws, Pair

S = 512


def distance(centre: Pair) -> np.ndarray:
    rows, columns = np.ogrid[:S, :S]
    return np.sqrt((columns - centre[0]) ** 2 + (rows - centre[1]) ** 2)


def blur(layer: np.ndarray, kernel: Pair, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(layer.astype(np.float32), [k + 1 - k % 2 for k in kernel], sigma)


def enhanced(kind: type, image: np.ndarray, factor: float) -> np.ndarray:
    """The authors' outputs come from a Pillow whose blend truncates. That of Pillow 13.1 rounds."""
    base = np.asarray(kind(Image.fromarray(image)).degenerate, np.float32)
    return (base + factor * (image - base)).clip(0, 255).astype(np.uint8)


def render(image: np.ndarray, mask: np.ndarray, draws: Draws) -> np.ndarray:
    if colour := draws.colour:
        image = enhanced(ImageEnhance.Brightness, image, colour.brightness)
        image = enhanced(ImageEnhance.Contrast, image, colour.contrast)
        image = enhanced(ImageEnhance.Color, image, colour.saturation)
    frame = image.astype(np.float32) / 255

    if halo := draws.halo:
        away = distance(halo.centre)
        ring = (away > halo.inner_diameter // 2) & (away <= halo.outer_diameter // 2)
        g = int(abs(2 * max(*halo.centre, S - halo.centre[0], S - halo.centre[1]) - halo.inner_diameter))
        glow = blur(ring * frame.mean(), (g, g), 2 * g / 3)
        frame = np.clip(frame + glow[..., None] * np.array(halo.tint, np.float32) / 255, 0, 1)

    if patch := draws.dark_patch:
        level = frame.sum() / (3 * np.count_nonzero(mask))
        value = patch.value - level * patch.slope if level > 0.25 else 0
        disc = distance(patch.centre) <= patch.diameter // 2
        frame = np.clip(frame + blur(disc * value, patch.kernel, patch.sigma)[..., None], 0, 1)

    for spot in draws.spots:
        rho = spot.r / 25
        value = (1.56 - rho) * (1 - np.exp(-0.3 * rho * (0.5 + rho)))
        disc = distance(spot.centre) <= spot.r // 2
        frame = np.clip(frame + blur(disc * value, spot.kernel, 10 + 40 * rho)[..., None], 0, 1)

    if draws.blur:
        frame = np.clip(blur(frame, draws.blur.kernel, draws.blur.sigma), 0, 1)
    return (frame * (mask[..., None] > 0) * 255).astype(np.uint8)
