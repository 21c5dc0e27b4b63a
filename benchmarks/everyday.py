"""Pictures that are no retina: those that come with scikit-image and scikit-learn, and drawn ones."""

import cv2
import numpy as np
from skimage import data
from sklearn.datasets import load_sample_image

from fundusbench.data.images import Image

PHOTOGRAPHS = (
    "astronaut brick camera cell checkerboard chelsea clock coffee coins colorwheel grass gravel horse "
    "hubble_deep_field immunohistochemistry logo moon page rocket shepp_logan_phantom text "
    "china.jpg flower.jpg"
)


def photograph(name: str) -> Image:
    picture = load_sample_image(name) if name.endswith(".jpg") else getattr(data, name)()
    picture = picture if picture.dtype == np.uint8 else (255 * picture).astype(np.uint8)
    return np.ascontiguousarray(picture[..., :3] if picture.ndim == 3 else np.dstack([picture] * 3))


def drawn(seed: int) -> dict[str, Image]:
    random, size = np.random.default_rng(seed), (384, 512)

    def colour() -> list[int]:
        return random.integers(0, 256, 3).tolist()

    def point() -> list[int]:
        return random.integers(0, size[::-1]).tolist()

    form, chart, shapes = (np.full((*size, 3), ground, np.uint8) for ground in (245, 255, colour()))
    for line in range(14):
        cv2.putText(form, f"Visit {random.integers(10**15)}", (20, 30 + 25 * line), 0, 0.6, (20, 20, 20))
    cv2.polylines(chart, [np.array(sorted(point() for _ in range(20)), np.int32)], False, colour(), 2)
    for _ in range(12):
        cv2.rectangle(shapes, point(), point(), colour(), -1)
    clouds = cv2.resize(
        random.integers(0, 256, (4, 5, 3), np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC
    )
    skin = np.clip(
        [215, 160, 130] + 0.2 * (clouds[..., :1] - 128.0) + random.normal(0, 3, (*size, 1)), 0, 255
    )
    return {
        "form": form,
        "chart": chart,
        "shapes": shapes,
        "clouds": clouds,
        "skin": skin.astype(np.uint8),
        "noise": random.integers(0, 256, (*size, 3), np.uint8),
        "sky": np.linspace([60, 110, 220], [220, 200, 190], size[0])
        .astype(np.uint8)[:, None]
        .repeat(size[1], 1),
    }


def everyday() -> dict[str, Image]:
    return {name: photograph(name) for name in PHOTOGRAPHS.split()} | drawn(0)


def through_a_round_window(picture: Image) -> Image:
    side = min(picture.shape[:2])
    window = cv2.circle(np.zeros((side, side, 3), np.uint8), (side // 2,) * 2, side // 2, (255,) * 3, -1)
    return picture[:side, :side] & np.asarray(window, np.uint8)
