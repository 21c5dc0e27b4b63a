"""What a clinic makes of a drawn retina: lesions, a second view, and a poor exposure."""

import cv2
import numpy as np
from numpy.random import Generator

from fundusbench.data.images import Image
from fundusbench.data.sources.inventory import Lesion
from fundusbench.data.synthetic import CENTRE, FIELD_RADIUS, SIZE, Retina

# For each kind: the range of radii in pixels, and the optical density of its colour.
APPEARANCE: dict[Lesion, tuple[tuple[int, int], tuple[float, float, float]]] = {
    "microaneurysms": ((2, 4), (0.15, 0.45, 0.35)),
    "haemorrhages": ((6, 20), (0.25, 0.55, 0.40)),
    "hard_exudates": ((5, 14), (-0.15, -0.50, -0.25)),
    "soft_exudates": ((10, 20), (-0.08, -0.25, -0.40)),
}


def with_lesions(retina: Retina, grade: int, random: Generator) -> tuple[Retina, dict[Lesion, Image]]:
    """The retina, and the mask of each kind that it has. Each grade adds a kind, and more of every one."""
    density, masks = np.zeros((SIZE, SIZE, 3), np.float32), {}
    for kind, (radii, colour) in list(APPEARANCE.items())[:grade]:
        masks[kind] = mask = np.zeros((SIZE, SIZE), np.uint8)
        for _ in range(2 * grade):
            place = CENTRE + 0.75 * FIELD_RADIUS * random.random() ** 0.5 * np.exp(
                2j * np.pi * random.random()
            )
            box = (place.real, place.imag), tuple(2 * random.uniform(*radii, 2)), random.uniform(0, 180)
            cv2.ellipse(mask, box, 255, cv2.FILLED)
        density += cv2.GaussianBlur(mask, (0, 0), 1)[..., None] / 255 * np.array(colour, np.float32)
    return retina._replace(image=eight_bits(retina.image * np.exp(-density))), masks


def other_view(retina: Retina, random: Generator) -> Retina:
    """The camera has turned a little, moved aside and come closer, so it still sees only retina."""
    turn = cv2.getRotationMatrix2D((CENTRE.real, CENTRE.imag), random.uniform(-6, 6), 1.25)
    turn[0, 2] += random.choice([-1, 1]) * random.uniform(30, 45)
    image, vessels = (
        cv2.warpAffine(layer, turn, (SIZE, SIZE)) & mask
        for layer, mask in ((retina.image, retina.mask[..., None]), (retina.vessels, retina.mask))
    )
    return Retina(image, (vessels > 127) * np.uint8(255), retina.mask)


def poorly_exposed(retina: Retina, random: Generator) -> Image:
    """Out of focus, hazy, unevenly lit and noisy. No method trains on such faults."""
    light, haze = (cv2.resize(random.random((3, 3), np.float32), (SIZE, SIZE))[..., None] for _ in range(2))
    image = cv2.GaussianBlur(retina.image, (0, 0), random.uniform(1, 2)).astype(np.float32)
    veil = 0.1 + 0.4 * haze
    image = (image * (1 - veil) + veil * np.array([170, 140, 110], np.float32)) * (0.45 + 0.55 * light)
    return eight_bits(image + 2 * random.standard_normal(image.shape, np.float32)) & retina.mask[..., None]


def eight_bits(image: np.ndarray) -> Image:
    return np.rint(image).clip(0, 255).astype(np.uint8)
