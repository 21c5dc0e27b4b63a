"""Synthetic fundus photographs with exact vessel labels, for the demo and the tests.

Points are complex numbers, x + iy in pixels. Every eye is drawn as a left one, with the disc to the left of
the fovea, and a right eye is mirrored at the end. Colours are RGB.
"""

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
ARTERY_DENSITY = (0.07, 0.36, 0.26)
VEIN_DENSITY = (0.20, 0.56, 0.34)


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
    for density, calibre, spread in ((ARTERY_DENSITY, 0.66, 0.88), (VEIN_DENSITY, 0.8, 1.06)):
        tree = _grow(rng, anatomy, _trunks(rng, anatomy, spread))
        coverage, depth = _rasterise(tree, calibre * _flows(tree) ** 0.37)
        image *= np.exp(cv2.merge([-channel * depth for channel in density]))
        covered |= coverage
    mask = field >= 0.5
    layers = _expose(rng, image, field * mask), (covered & mask) * np.uint8(255), mask * np.uint8(255)
    return Retina(*(layer if eye == "left" else cv2.flip(layer, 1) for layer in layers))


def _anatomy(shared: Generator, rng: Generator) -> _Anatomy:
    fovea = CENTRE + complex(shared.uniform(0, 50) + rng.normal(0, 5), rng.normal(6, 7))
    disc = fovea - shared.uniform(160, 182) * np.exp(1j * rng.normal(0.1, 0.05))
    return _Anatomy(disc, shared.uniform(30, 36), fovea, shared.uniform(0.7, 1.4))


def _curve(rng: Generator, controls: list[complex], tortuosity: float) -> np.ndarray:
    """Nodes along a cubic Bézier curve, made to meander between its ends."""
    a, b, c, d = controls
    length = (abs(b - a) + abs(c - b) + abs(d - c) + abs(d - a)) / 2
    t = np.linspace(0, 1, int(length / STEP) + 3)
    nodes = (1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d
    wavelengths = np.array([24, 42, 75, 150]) * rng.uniform(0.75, 1.3, 4)
    waves = np.sin(2 * np.pi * (np.outer(t * length, 1 / wavelengths) + rng.random(4)))
    sway = waves @ (wavelengths * rng.uniform(0.008, 0.032, 4)) * np.minimum(t * length / 25, 1)
    return nodes + 1j * np.sign(np.gradient(nodes)) * sway * tortuosity


def _trunks(rng: Generator, anatomy: _Anatomy, spread: float) -> list[_Vessel]:
    """An arcade round the macula and a nasal vessel, above the disc and below it."""
    axis = np.sign(anatomy.fovea - anatomy.disc)
    root = anatomy.disc + complex(rng.uniform(-8, -1), rng.uniform(-3, 3))
    trunks = []
    for side in (-1j, 1j):
        height = spread * rng.uniform(160, 215)
        arcade = [
            rng.uniform(-30, 25) + side * 0.8 * height,
            rng.uniform(140, 200) + side * 1.25 * height,
            400 + side * height * rng.uniform(0.35, 0.9),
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
    headings = np.concatenate([np.sign(np.gradient(trunk.nodes)) for trunk in trunks])
    travelled = np.concatenate([STEP * np.arange(len(trunk.nodes)) for trunk in trunks])
    tissue = CENTRE + 1.06 * FIELD_RADIUS * np.sqrt(rng.random(400)) * np.exp(2j * np.pi * rng.random(400))
    # The macula draws more vessels than the periphery.
    demand = rng.uniform(0.6, 1, 400) * (1 + 0.9 * np.exp(-((abs(tissue - anatomy.fovea) / 90) ** 2)))
    need = demand * abs(tissue[:, None] - nodes[::3]).min(axis=1)
    for _ in range(rng.integers(56, 66)):
        target = tissue[need.argmax()]
        need[need.argmax()] = 0
        # Charging for the way from the disc makes branches leave at acute angles, with the flow.
        parent = int((abs(target - nodes) + 0.5 * travelled).argmin())
        start, reach = nodes[parent], target - nodes[parent]
        leave = 0.25 * reach + 0.12 * abs(reach) * headings[parent]
        arrive = 0.35 * reach * np.exp(1j * rng.normal(0, 0.45))
        branch = _curve(rng, [start, start + leave, target - arrive, target], 1.25 * anatomy.tortuosity)
        branch = branch[np.logical_and.accumulate(abs(branch - anatomy.fovea) > AVASCULAR_RADIUS + 4)]
        if len(branch) < 3:
            continue
        tree.append(_Vessel(branch, parent))
        nodes = np.concatenate([nodes, branch])
        headings = np.concatenate([headings, np.sign(np.gradient(branch))])
        travelled = np.concatenate([travelled, travelled[parent] + STEP * np.arange(len(branch))])
        need = np.minimum(need, demand * abs(tissue[:, None] - branch[::3]).min(axis=1))
    return tree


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
    depth = cv2.blur(canvas, (3, 3))[1::3, 1::3].astype(np.float32) / 255
    return canvas[1::3, 1::3] > 0, cv2.GaussianBlur(depth, (0, 0), 0.75)


def _noise(rng: Generator, cells: int, size: int = SIZE // 2) -> np.ndarray:
    """Smooth noise with about this many features across."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _grid(size: int) -> np.ndarray:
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
    colour = [np.interp(pigment, range(len(PIGMENTS)), channel) for channel in PIGMENTS.T]
    colour = colour * shared.normal(1, (0.02, 0.03, 0.08))
    macula = 0.5 * _glow(to_fovea, 62) + 0.55 * _glow(to_fovea, 20)
    patterns = [
        (_noise(rng, 6), (0.025, 0.03, 0.04)),
        (_noise(rng, 24) + _noise(rng, 60) + _noise(rng, 150), (0.009, 0.011, 0.012)),
        (_choroid(rng, anatomy) * (1 - _glow(to_fovea, 130)) * shared.uniform(0.3, 1), (0.15, 0.08, 0.02)),
        (macula * shared.uniform(0.7, 1.1), (-0.3, -0.48, -0.5)),
        (_glow(to_disc, 110), (0.08, 0.16, 0.26)),  # nerve fibres thicken, and shine, towards the disc
    ]
    density = cv2.transform(cv2.merge([p for p, _ in patterns]), np.array([tint for _, tint in patterns]).T)
    image = _paint_disc(shared, rng, np.exp(density) * np.float32(colour), anatomy)
    return cv2.resize(image * _illumination(shared, rng), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def _choroid(rng: Generator, anatomy: _Anatomy) -> np.ndarray:
    """Choroidal vessels: the zero crossings of noise that is stretched away from the posterior pole."""
    pole = (anatomy.disc + anatomy.fovea) / 4
    offset = _grid(SIZE // 2) / 2 - complex(pole) + 3 * (_noise(rng, 14) + 1j * _noise(rng, 14))
    noise = cv2.resize(rng.standard_normal((14, 80), np.float32), (256, 256), interpolation=cv2.INTER_CUBIC)
    streaks = cv2.remap(noise, abs(np.angle(offset) + 3.2) * 40, abs(offset) * 1.3, cv2.INTER_LINEAR)
    return cv2.GaussianBlur(_glow(abs(streaks), 0.45), (0, 0), 0.9) - 0.4


def _paint_disc(shared: Generator, rng: Generator, image: np.ndarray, anatomy: _Anatomy) -> np.ndarray:
    offset = _grid(SIZE // 2) - complex(anatomy.disc)
    offset = (1.08 * offset.real + 1j * offset.imag) / anatomy.disc_radius
    distance = abs(offset) + 0.02 * _noise(rng, 30)
    crescent = _glow(abs(offset - 0.14), 1.06, 12)
    image *= 1 - shared.uniform(-0.1, 0.2) * crescent[..., None]
    rim = np.array([250, 166, 96]) * shared.normal(1, (0.01, 0.04, 0.08))
    for colour, opacity in (
        (rim, _glow(distance, 1, 10) * np.clip(0.85 + 0.15 * offset.real, 0, 1)),
        ((268, 226, 160), 0.9 * _glow(abs(offset - 0.14), shared.uniform(0.35, 0.58), 3)),
    ):
        image += opacity[..., None] * (np.array(colour, np.float32) - image)
    return image


def _illumination(shared: Generator, rng: Generator) -> np.ndarray:
    """Vignetting, off centre as the flash seldom is, and strongest in red."""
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
    gain = field * (1 + 0.01 * rng.standard_normal((SIZE, SIZE), np.float32))
    return cv2.convertScaleAbs(image * cv2.merge([gain] * 3))
