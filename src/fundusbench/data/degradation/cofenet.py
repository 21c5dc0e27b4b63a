"""cofe-Net's model of poor photographs (Shen et al., IEEE TMI 2021), at 512 px.

`draw` makes every random choice and `render` makes none, so a stored draw gives the same image again.
A type code's three digits switch on blur, spots and illumination. Centres are (column, row) and
kernels (width, height). Every blur is a Gaussian cut off well inside its σ, so nearly a box.
"""

import math
import random

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fundusbench.data.degradation.kinds import CODES
from fundusbench.data.field import SIDE
from fundusbench.data.images import Image
from fundusbench.errors import BenchError

TINTS = ((141, 238, 238), (177, 195, 147))
LUMA = np.array([19595, 38470, 7471], np.float32) / 2**16  # Pillow's weights: sums of them are exact

Pair = tuple[int, int]
Levels = NDArray[np.float32]  # 0 to 255, not yet rounded; channels first, which broadcasts much faster


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Colour(Record):
    brightness: float
    contrast: float
    saturation: float


class Halo(Record):
    centre: Pair
    inner_diameter: float
    outer_diameter: float
    tint: tuple[int, int, int]


class DarkPatch(Record):
    """A shadow of depth `value` − `slope` × the field's mean level, on a scale of 0 to 1."""

    centre: Pair
    diameter: int
    value: float
    slope: float = 0
    kernel: Pair
    sigma: float


class Spot(Record):
    centre: Pair
    r: int
    kernel: Pair


class Blur(Record):
    kernel: Pair
    sigma: float


class Draws(Record):
    colour: Colour | None = None
    halo: Halo | None = None
    dark_patch: DarkPatch | None = None
    spots: tuple[Spot, ...] = ()
    blur: Blur | None = None


class _Dice(random.Random):
    """Built on `random()` alone, the one sequence that Python promises never to change."""

    def integer(self, low: float, high: float) -> int:
        return int(low) + int(self.random() * (int(high) - int(low) + 1))

    def pair(self, low: float, high: float) -> Pair:
        return self.integer(low, high), self.integer(low, high)


def draw(seed: int, image_id: str, code: str = "111") -> Draws:
    """The random choices for one image, which depend on these arguments alone."""
    if code not in CODES:
        raise BenchError(f"unknown degradation type {code!r}; choose from {', '.join(CODES)}")
    dice = _Dice(f"{seed}/{code}/{image_id}".encode(errors="surrogateescape"))
    blur, spots, illumination = (digit == "1" for digit in code)
    return Draws(
        colour=_draw_colour(dice) if illumination else None,
        halo=_draw_halo(dice) if illumination else None,
        dark_patch=_draw_dark_patch(dice) if illumination else None,
        spots=tuple(_draw_spot(dice) for _ in range(dice.integer(5, 10))) if spots else (),
        blur=_draw_blur(dice) if blur else None,
    )


def _draw_colour(dice: _Dice) -> Colour:
    return Colour(
        brightness=dice.uniform(0.7, 1.2), contrast=dice.uniform(0.6, 1.4), saturation=dice.uniform(0.6, 1.4)
    )


def _draw_halo(dice: _Dice) -> Halo:
    centre = dice.pair(3 * SIDE / 8, 5 * SIDE / 8)
    farthest_corner = math.isqrt(sum(max(c, SIDE - c) ** 2 for c in centre))
    return Halo(
        centre=centre,
        inner_diameter=SIDE * dice.uniform(0.75, 1),
        outer_diameter=dice.uniform(SIDE, 2 * farthest_corner) + max(centre),
        tint=TINTS[dice.integer(0, 1)],
    )


def _draw_dark_patch(dice: _Dice) -> DarkPatch:
    diameter = dice.integer(0.4 * SIDE, 0.7 * SIDE)
    kernel = dice.pair(0.55 * diameter, 0.75 * diameter)
    return DarkPatch(
        centre=(dice.integer(SIDE / 4, 3 * SIDE / 4), dice.integer(3 * SIDE / 8, 5 * SIDE / 8)),
        diameter=diameter,
        value=dice.uniform(-0.262, -0.26),
        slope=dice.uniform(0.05, 0.06),
        kernel=_odd(kernel),
        sigma=0.8 * max(kernel),
    )


def _draw_spot(dice: _Dice) -> Spot:
    r = dice.integer(math.ceil(0.01 * SIDE), 0.05 * SIDE)
    sigma = _spot_sigma(r)
    return Spot(centre=dice.pair(r + 1, SIDE - r - 1), r=r, kernel=_odd(dice.pair(sigma / 5, sigma / 4)))


def _draw_blur(dice: _Dice) -> Blur:
    sigma = dice.uniform(5, 15)
    return Blur(kernel=_odd(dice.pair(sigma / 3, sigma / 2)), sigma=sigma)


def _odd(kernel: Pair) -> Pair:
    return kernel[0] | 1, kernel[1] | 1


def _spot_sigma(r: int) -> float:
    return 10 + 40 * r / 25


def render(image: Image, mask: Image, draws: Draws) -> Image:
    """Degrade a cropped photograph. The result is black outside the mask."""
    if image.shape != (SIDE, SIDE, 3) or mask.shape != (SIDE, SIDE):
        raise ValueError(f"the model needs a {SIDE} px image and mask, not {image.shape} and {mask.shape}")
    levels = np.array(cv2.split(image), np.float32)
    if draws.colour:
        _recolour(levels, draws.colour)
    if draws.halo:
        _add_halo(levels, draws.halo)
    if draws.dark_patch:
        _add_dark_patch(levels, draws.dark_patch, area=int(np.count_nonzero(mask)))
    for spot in draws.spots:
        _add_spot(levels, spot)
    if draws.blur:
        for plane in levels:
            cv2.GaussianBlur(plane, draws.blur.kernel, draws.blur.sigma, dst=plane)
    levels += 1e-3  # the model truncates, and rounding error must not turn a flat 100 into 99
    return np.asarray(cv2.merge(list(levels.astype(np.uint8) * (mask > 0))), np.uint8)


def spot_mask(draws: Draws) -> Image:
    """The spots before they are blurred: the artifact mask that cofe-Net learns to predict."""
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for spot in draws.spots:
        window, disc = _spot_disc(spot)
        mask[window][disc] = 255
    return mask


def _recolour(levels: Levels, colour: Colour) -> None:
    """Pillow's `ImageEnhance` for brightness, contrast and saturation, each truncated to 8 bits."""

    def blend(base: Levels | int, factor: float) -> None:
        np.subtract(levels, base, out=levels)
        np.multiply(levels, factor, out=levels)
        np.add(levels, base, out=levels)
        np.floor(levels.clip(0, 255, out=levels), out=levels)

    def grey() -> Levels:
        return np.floor(np.tensordot(LUMA, levels, axes=1) + 0.5)

    blend(0, colour.brightness)
    blend(int(cv2.mean(grey())[0] + 0.5), colour.contrast)
    blend(grey(), colour.saturation)


def halo_shape(halo: Halo) -> Levels:
    """From 0 to 1, like `patch_shape`."""
    width = int(abs(2 * max(max(c, SIDE - c) for c in halo.centre) - halo.inner_diameter))
    radii = int(halo.outer_diameter / 2), int(halo.inner_diameter / 2)
    return _blurred_ring(halo.centre, *radii, _odd((width, width)), 2 * width / 3)


def patch_shape(patch: DarkPatch) -> Levels:
    return _blurred_ring(patch.centre, patch.diameter // 2, None, patch.kernel, patch.sigma)


def spot_glow(spots: tuple[Spot, ...]) -> Levels:
    """What the spots add to every channel."""
    glow = np.zeros((1, SIDE, SIDE), np.float32)
    for spot in spots:
        _add_spot(glow, spot)
    return glow[0]


def _add_halo(levels: Levels, halo: Halo) -> None:
    ring, mean = halo_shape(halo), float(levels.mean())
    for plane, tint in zip(levels, halo.tint, strict=True):
        plane += ring * (mean * tint / 255)
    levels.clip(0, 255, out=levels)


def _add_dark_patch(levels: Levels, patch: DarkPatch, area: int) -> None:
    level = float(levels.sum()) / (3 * 255 * max(area, 1))
    if level > 0.25:
        levels += patch_shape(patch) * (255 * (patch.value - patch.slope * level))
        levels.clip(0, 255, out=levels)


def _add_spot(levels: Levels, spot: Spot) -> None:
    rho = spot.r / 25
    value = (1.56 - rho) * (1 - math.exp(-0.3 * rho * (0.5 + rho)))
    (rows, columns), disc = _spot_disc(spot)
    glow = cv2.GaussianBlur(disc * np.float32(255 * value), spot.kernel, _spot_sigma(spot.r))
    levels[:, rows, columns] = np.minimum(levels[:, rows, columns] + glow, 255)


def _spot_disc(spot: Spot) -> tuple[tuple[slice, slice], NDArray[np.bool_]]:
    """A window wide enough for the spot's blur, and the disc inside it."""
    (x, y), radius = spot.centre, spot.r // 2
    reach = radius + max(spot.kernel)
    window = (
        slice(max(y - reach, 0), min(y + reach + 1, SIDE)),
        slice(max(x - reach, 0), min(x + reach + 1, SIDE)),
    )
    rows, columns = np.ogrid[window]
    return window, (columns - x) ** 2 + (rows - y) ** 2 <= radius**2


def _blurred_ring(centre: Pair, outer: int, inner: int | None, kernel: Pair, sigma: float) -> Levels:
    """The pixels at distances in (`inner`, `outer`], blurred. Without `inner` it is a disc.

    Each row of a disc is one run of pixels, so blurring along it takes two look-ups in a table of
    running sums. Blurring down the columns is then one matrix product. All terms are whole
    numbers below 2⁵³, which makes the sums exact in whatever order BLAS and its threads add them.
    A wide blur is so smooth that every few pixels suffice: interpolating between them is right to
    a fraction of a grey level.
    """
    x, y = centre
    step = min(kernel) // 40 | 1  # odd, so that each sample is the middle pixel of its block
    samples = np.minimum(np.arange(0, SIDE, step) + step // 2, SIDE - 1)
    across, down = (_blur_matrix(width, sigma, samples) for width in kernel)
    running = np.zeros((SIDE + 1, len(samples)))
    np.cumsum(across, axis=0, out=running[1:])
    top, bottom = max(y - outer, 0), min(y + outer + 1, SIDE)

    def blurred_rows(radius: int) -> NDArray[np.float64]:
        room = radius**2 - (np.arange(top, bottom) - y) ** 2
        half = np.sqrt(np.maximum(room, 0)).astype(int)
        start, end = x - half, x + half + (room >= 0)
        return running[end.clip(0, SIDE)] - running[start.clip(0, SIDE)]

    rows = blurred_rows(outer) if inner is None else blurred_rows(outer) - blurred_rows(inner)
    blurred = down[top:bottom].T @ rows / (down[:, 0].sum() * across[:, 0].sum())
    enlarged = cv2.resize(blurred.astype(np.float32), None, fx=step, fy=step)
    return np.asarray(enlarged[:SIDE, :SIDE], np.float32)


def _blur_matrix(width: int, sigma: float, samples: NDArray[np.int_]) -> NDArray[np.float64]:
    """Entry (i, j) is pixel i's whole-number weight in the blur at sample j, with mirrored borders."""
    half = width // 2
    weights = np.rint(2**24 * cv2.getGaussianKernel(width, sigma).ravel())
    # Row k belongs to pixel k − half, which may lie beyond the border.
    shifted = sliding_window_view(np.pad(weights, SIDE - 1), SIDE)[::-1, samples]
    matrix = shifted[half : half + SIDE]
    matrix[1 : half + 1] += shifted[:half][::-1]
    matrix[SIDE - 1 - half : SIDE - 1] += shifted[half + SIDE :][::-1]
    return matrix
