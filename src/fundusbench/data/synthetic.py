"""Synthetic fundus photographs with exact vessel labels, for the demo and the tests.

Points are complex numbers, x + iy in pixels. Every eye is drawn as a left one, with the disc to the left of
the fovea, and a right eye is mirrored at the end. Colours are RGB.
"""

from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

SIZE = 512
CENTRE = (SIZE - 1) / 2 * (1 + 1j)
FIELD_RADIUS = 248
AVASCULAR_RADIUS = 18
STEP = 4  # pixels between the nodes of a vessel
# From a pale, pink fundus to a heavily pigmented one.
PIGMENTS = np.array([(226, 128, 86), (222, 110, 56), (196, 104, 48), (172, 104, 60), (140, 82, 40)])
# Optical density of a wide vessel. Blood absorbs green most, and oxygenated blood hardly any red.
ARTERY_DENSITY = (0.07, 0.34, 0.28)
VEIN_DENSITY = (0.19, 0.50, 0.38)


class Retina(NamedTuple):
    image: np.ndarray  # 512×512×3 uint8, RGB, black outside the field of view
    vessels: np.ndarray  # 512×512 uint8, 255 on vessels
    mask: np.ndarray  # 512×512 uint8, 255 inside the field of view


class _Anatomy(NamedTuple):
    disc: complex
    disc_radius: float
    fovea: complex
    tortuosity: float


class _Vessel(NamedTuple):
    nodes: np.ndarray
    parent: int | None  # index, among all nodes of the tree, of the one that it branches from


def draw_retina(seed: int, patient: int, eye: Literal["left", "right"]) -> Retina:
    """Draw one eye. A patient's two eyes share their pigmentation and camera, but not their vessels."""
    if eye not in ("left", "right"):
        raise ValueError(f"eye must be 'left' or 'right', not {eye!r}")
    shared = np.random.default_rng([seed, patient, 0])
    rng = np.random.default_rng([seed, patient, 1 if eye == "left" else 2])

    field = _field_of_view(shared)
    anatomy = _anatomy(shared, rng)
    image = _background(shared, rng, anatomy)
    covered = np.zeros((SIZE, SIZE), bool)
    depths = []
    for calibre, spread in ((0.62, 0.9), (0.75, 1.08)):  # arteries, then veins
        tree = _grow(rng, anatomy, _trunks(rng, anatomy, spread))
        coverage, depth = _rasterise(tree, calibre * _flows(tree) ** 0.37)
        covered |= coverage
        depths.append(depth)
    image *= _transmission(depths, anatomy)
    mask = field >= 0.5
    layers = _expose(rng, image, field * mask), (covered & mask) * np.uint8(255), mask * np.uint8(255)
    return Retina(*(layer if eye == "left" else cv2.flip(layer, 1) for layer in layers))


def _anatomy(shared: Generator, rng: Generator) -> _Anatomy:
    fovea = CENTRE + complex(shared.uniform(0, 50) + rng.normal(0, 5), rng.normal(6, 7))
    disc = fovea - shared.uniform(160, 182) * np.exp(1j * rng.normal(0.1, 0.05))
    return _Anatomy(disc, shared.uniform(34, 40), fovea, shared.uniform(0.7, 1.4))


def _headings(nodes: np.ndarray) -> np.ndarray:
    steps = np.sign(nodes[1:] - nodes[:-1])
    return np.concatenate([steps, steps[-1:]])


def _curve(rng: Generator, controls: list[complex], tortuosity: float) -> np.ndarray:
    """Nodes along a cubic Bézier curve, made to meander between its ends."""
    a, b, c, d = controls
    length = (abs(b - a) + abs(c - b) + abs(d - c) + abs(d - a)) / 2
    t = np.linspace(0, 1, int(length / STEP) + 3)
    nodes = (1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d
    wavelengths = np.array([24, 42, 75, 150]) * rng.uniform(0.75, 1.3, 4)
    waves = np.sin(2 * np.pi * (np.outer(t * length, 1 / wavelengths) + rng.random(4)))
    sway = waves @ (wavelengths * rng.uniform(0.008, 0.032, 4)) * np.minimum(t * length / 25, 1)
    return nodes + 1j * _headings(nodes) * sway * tortuosity


def _trunks(rng: Generator, anatomy: _Anatomy, spread: float) -> list[_Vessel]:
    """An arcade round the macula and a nasal vessel, above the disc and below it."""
    axis = np.sign(anatomy.fovea - anatomy.disc)
    root = anatomy.disc + complex(rng.uniform(-12, -2), rng.uniform(-5, 5))
    trunks = []
    for side in (-1j, 1j):
        height = spread * rng.uniform(145, 195)
        arcade = [
            rng.uniform(-35, 50) + side * 0.8 * height,
            rng.uniform(140, 200) + side * 1.25 * height,
            400 + side * height * rng.uniform(0.25, 0.8),
        ]
        heading = -np.exp(-side * rng.uniform(0.45, 1.15))
        nasal = [45 * heading + 18 * side, 110 * heading, 200 * heading * np.exp(1j * rng.normal(0, 0.15))]
        for path in (arcade, nasal):
            controls = [root, *(root + axis * point for point in path)]
            trunks.append(_Vessel(_curve(rng, controls, anatomy.tortuosity), None))
    return trunks


def _grow(rng: Generator, anatomy: _Anatomy, trunks: list[_Vessel]) -> list[_Vessel]:
    """Add branches, each towards the worst supplied tissue, so that a tree fills the field evenly."""
    tree = list(trunks)
    nodes = np.concatenate([trunk.nodes for trunk in trunks])
    headings = np.concatenate([_headings(trunk.nodes) for trunk in trunks])
    travelled = np.concatenate([STEP * np.arange(len(trunk.nodes)) for trunk in trunks])
    tolls = _tolls(nodes, anatomy)
    tissue = CENTRE + 1.06 * FIELD_RADIUS * np.sqrt(rng.random(400)) * np.exp(2j * np.pi * rng.random(400))
    macula = _glow(abs(tissue - anatomy.fovea), 100, 4)
    demand = rng.uniform(0.6, 1, 400) * (1 + 0.6 * macula)
    need = demand * abs(tissue[:, None] - nodes[::5]).min(axis=1)
    for count in range(rng.integers(38, 50)):
        # The first branches become the widest, so the macula waits for the later ones.
        neediest = (need * (1 - macula) if count < 12 else need).argmax()
        target, need[neediest] = tissue[neediest], 0
        # Charging for the way from the disc makes branches leave at acute angles, with the flow.
        parent = int((abs(target - nodes) + 0.36 * travelled + tolls).argmin())
        start, reach = nodes[parent], target - nodes[parent]
        leave = 0.25 * reach + 0.14 * abs(reach) * headings[parent]
        arrive = 0.35 * reach * np.exp(1j * rng.normal(0, 0.45))
        branch = _curve(rng, [start, start + leave, target - arrive, target], 1.25 * anatomy.tortuosity)
        # Counted before the cut below, or a bundle of branches would try for the same place.
        need = np.minimum(need, demand * abs(tissue[:, None] - branch[::4]).min(axis=1))
        # Branches stop short of the fovea, and of the raphe that parts the upper retina from the lower.
        local = (branch - anatomy.fovea) / np.sign(anatomy.fovea - anatomy.disc)
        strayed = (local.real > -110) & (local.imag * np.sign(local[0].imag) < -6)
        branch = branch[~np.logical_or.accumulate(strayed | (abs(local) < AVASCULAR_RADIUS + 4))]
        if len(branch) < 3:
            continue
        tree.append(_Vessel(branch, parent))
        nodes = np.concatenate([nodes, branch])
        headings = np.concatenate([headings, _headings(branch)])
        travelled = np.concatenate([travelled, travelled[parent] + STEP * np.arange(len(branch))])
        tolls = np.concatenate([tolls, _tolls(branch, anatomy)])
    return tree


def _tolls(nodes: np.ndarray, anatomy: _Anatomy) -> np.ndarray:
    """The cost of branching, which keeps wide vessels off the macula and the way to it from the disc."""
    return 45 * _glow(abs(nodes - anatomy.disc), 60) + 70 * _glow(abs(nodes - anatomy.fovea), 75)


def _flows(tree: list[_Vessel]) -> np.ndarray:
    """How many nodes each node feeds. By Murray's law, width goes as about the cube root of this."""
    flows = np.ones(sum(len(vessel.nodes) for vessel in tree))
    end = len(flows)
    for nodes, parent in reversed(tree):
        start = end - len(nodes)
        # A vessel that leaves the picture goes on to feed the periphery.
        flows[end - 1] += 14 if abs(nodes[-1] - CENTRE) > 0.95 * FIELD_RADIUS else 1
        flows[start:end] = flows[start:end][::-1].cumsum()[::-1]
        if parent is not None:
            flows[parent] += flows[start]
        end = start
    return flows


def _rasterise(tree: list[_Vessel], widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that a tree covers, and the depth of blood at each, from 0 to 1."""
    nodes = np.concatenate([vessel.nodes for vessel in tree])
    firsts = np.cumsum([0] + [len(vessel.nodes) for vessel in tree[:-1]])
    ends = np.delete(np.arange(len(nodes)), firsts)
    # Three times the resolution gives widths in fractions of a pixel.
    points = np.rint(3 * np.column_stack([nodes.real, nodes.imag]) + 1).astype(np.int32)
    segments = np.stack([points[ends - 1], points[ends]], axis=1)
    radii = np.maximum(np.rint(1.5 * widths[ends] - 0.5), 1).astype(int)
    canvas = np.zeros((3 * SIZE, 3 * SIZE), np.uint8)
    for radius in np.unique(radii).tolist():
        cv2.polylines(canvas, list(segments[radii == radius]), False, min(70 + 24 * radius, 255), 2 * radius)
    depth = cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    # Sampling alone would break the thinnest vessels into dashes.
    coverage = cv2.polylines(canvas[1::3, 1::3].copy(), np.split(points // 3, firsts[1:]), False, 255)
    return coverage > 0, cv2.GaussianBlur(depth, (0, 0), 0.75)


def _transmission(depths: list[np.ndarray], anatomy: _Anatomy) -> np.ndarray:
    """The share of light that passes the arteries and the veins, which fade as they dive into the cup."""
    fade = 1 - 0.55 * _glow(abs(_grid(SIZE) - complex(anatomy.disc)), 16)
    blood = cv2.merge([depth * fade for depth in depths])
    return cv2.exp(cv2.transform(blood, -np.transpose([ARTERY_DENSITY, VEIN_DENSITY])))


def _noise(rng: Generator, cells: int) -> np.ndarray:
    """Smooth noise with about this many features across."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (SIZE // 2, SIZE // 2), interpolation=cv2.INTER_CUBIC)


@cache
def _grid(size: int) -> np.ndarray:
    """The centres of size×size pixels that cover the picture."""
    ticks = (np.arange(size, dtype=np.float32) + 0.5) * SIZE / size - 0.5
    return ticks + 1j * ticks[:, None]


def _glow(distance: np.ndarray, radius: float, sharpness: int = 2) -> np.ndarray:
    # The cap keeps the tail out of the denormal numbers, which are slow.
    return np.exp(-(np.minimum(distance / radius, 30 ** (1 / sharpness)) ** sharpness))


def _background(shared: Generator, rng: Generator, anatomy: _Anatomy) -> np.ndarray:
    """The fundus without its retinal vessels. It is smooth, so half the resolution is enough."""
    grid = _grid(SIZE // 2)
    to_fovea, to_disc = abs(grid - complex(anatomy.fovea)), abs(grid - complex(anatomy.disc))
    pigment = shared.uniform(0, len(PIGMENTS) - 1)
    colour = np.array([np.interp(pigment, range(len(PIGMENTS)), c) for c in PIGMENTS.T], np.float32)
    colour *= shared.normal(1, (0.02, 0.03, 0.08))
    macula = 0.5 * _glow(to_fovea, 62) + 0.55 * _glow(to_fovea, 20)
    patterns = [
        (_noise(rng, 6), (0.025, 0.03, 0.04)),
        (_noise(rng, 24) + _noise(rng, 60) + _noise(rng, 150), (0.009, 0.011, 0.012)),
        (_choroid(rng, anatomy) * (1 - _glow(to_fovea, 130)) * shared.uniform(0.3, 1), (0.15, 0.08, 0.02)),
        (macula * shared.uniform(0.7, 1.1), (-0.3, -0.48, -0.5)),
        (_glow(to_disc, 110), (0.08, 0.16, 0.26)),  # nerve fibres thicken, and shine, towards the disc
    ]
    density = cv2.transform(cv2.merge([p for p, _ in patterns]), np.array([tint for _, tint in patterns]).T)
    image = _paint_disc(shared, rng, np.exp(density) * colour, anatomy)
    return cv2.resize(image * _illumination(shared, rng), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def _choroid(rng: Generator, anatomy: _Anatomy) -> np.ndarray:
    """Choroidal vessels: the zero crossings of noise that is stretched away from the posterior pole."""
    pole = (anatomy.disc + anatomy.fovea) / 4
    offset = _grid(SIZE // 2) / 2 - complex(pole) + 3 * (_noise(rng, 14) + 1j * _noise(rng, 14))
    noise = cv2.resize(rng.standard_normal((14, 80), np.float32), (256, 256), interpolation=cv2.INTER_CUBIC)
    streaks = cv2.remap(noise, (np.angle(offset) + np.pi) * 40, abs(offset) * 1.3, cv2.INTER_LINEAR)
    return cv2.GaussianBlur(_glow(abs(streaks), 0.45), (0, 0), 0.9) - 0.4


def _paint_disc(shared: Generator, rng: Generator, image: np.ndarray, anatomy: _Anatomy) -> np.ndarray:
    offset = _grid(SIZE // 2) - complex(anatomy.disc)
    offset = (1.08 * offset.real + 1j * offset.imag) / anatomy.disc_radius
    distance = abs(offset) + 0.02 * _noise(rng, 30)
    crescent = _glow(abs(offset - 0.14), 1.06, 12)
    image *= 1 - shared.uniform(-0.1, 0.2) * crescent[..., None]
    # Values above 255 saturate, as the red channel does on most real discs.
    rim = np.array([268, 182, 98]) * shared.normal(1, (0.01, 0.04, 0.08))
    for colour, opacity in (
        (rim, _glow(distance, 1, 10) * np.clip(0.85 + 0.15 * offset.real, 0, 1)),
        ((285, 246, 168), 0.9 * _glow(abs(offset - 0.14), shared.uniform(0.35, 0.58), 3)),
    ):
        paint = cv2.merge([np.full_like(opacity, channel) for channel in colour])
        image = cv2.blendLinear(paint, image, opacity, 1 - opacity)
    return image


def _illumination(shared: Generator, rng: Generator) -> np.ndarray:
    """Vignetting, slightly off centre and strongest in red."""
    distance = abs(_grid(SIZE // 2) - CENTRE - complex(rng.normal(-15, 14), rng.normal(0, 14))) / FIELD_RADIUS
    falloff = shared.uniform(0.25, 0.55) * distance**3
    return np.exp(cv2.merge([-channel * falloff for channel in (1.0, 0.9, 0.72)]))


def _field_of_view(shared: Generator) -> np.ndarray:
    """The share of each pixel inside the camera's aperture, which many sensors cut off at top and bottom."""
    offset = _grid(SIZE) - CENTRE
    half_height = FIELD_RADIUS * (shared.uniform(0.82, 0.92) if shared.random() < 0.35 else 1)
    inside = np.minimum(FIELD_RADIUS - abs(offset), half_height - abs(offset.imag))
    return np.clip(0.5 + inside / 4, 0, 1)


def _expose(rng: Generator, image: np.ndarray, field: np.ndarray) -> np.ndarray:
    gain = field * (0.983 + 0.034 * rng.random((SIZE, SIZE), np.float32))  # 1% sensor noise
    return cv2.multiply(image, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)
