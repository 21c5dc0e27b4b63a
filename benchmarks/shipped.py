"""What the preset `shipped` does not measure of those weights: another camera, lesions, and full size."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import heading, row
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import find_field, read_cropped
from fundusbench.data.images import Image, read_image, read_mask, shrink
from fundusbench.restore import Restorer
from fundusbench.scoring.fidelity import psnr
from fundusbench.scoring.lesions import Kept, contrast_kept

SIZE = 256
FINE = 2.0  # σ in camera pixels: detail is what a blur of this width removes
LESION_WIDTH, LARGE = 1072, 300  # the pixels across a photograph, and in a large lesion
LESION_CODES = ("MA", "HE", "EX", "SE")  # IDRiD's, in the order of `LESIONS`


def detail_correlation(before: Image, after: Image) -> float:
    """Within the field, away from its rim, whose edge would outweigh all else."""
    inside = cv2.erode(find_field(before).frame_mask(), np.ones((41, 41), np.uint8)) > 0
    levels = (image.astype(np.float32) for image in (before, after))
    return float(np.corrcoef([(x - cv2.GaussianBlur(x, (0, 0), FINE))[inside].ravel() for x in levels])[0, 1])


def large_lesions(idrid: Path, restore: Restorer) -> Iterator[Kept]:
    masks = {path.stem: path for path in idrid.rglob("IDRiD_*.tif")}
    for path in sorted(idrid.rglob("IDRiD_*.jpg")):
        image = narrowed(read_image(path))
        labels = np.zeros((*image.shape[:2], len(LESION_CODES)), bool)
        for channel, code in enumerate(LESION_CODES):
            if mask := masks.get(f"{path.stem}_{code}"):
                labels[..., channel] = narrowed(read_mask(mask)) > 127
        kept = contrast_kept(image, restore(image), labels, find_field(image).frame_mask() > 0)
        yield from (each for each in kept if each.pixels >= LARGE)


def narrowed(image: Image) -> Image:
    height = round(len(image) * LESION_WIDTH / image.shape[1])
    return np.asarray(cv2.resize(image, (LESION_WIDTH, height), interpolation=cv2.INTER_AREA), np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.shipped", description=__doc__)
    parser.add_argument("chase", type=Path, help="the folder of CHASE_DB1")
    parser.add_argument("camera", type=Path, help="a folder of JPEGs, as a camera saved them")
    parser.add_argument("idrid", type=Path, help="the folder of IDRiD")
    arguments, restore = parser.parse_args(), Restorer()

    gains, returned = [], []
    for path in sorted(arguments.chase.glob("*.jpg")):
        original, mask = read_cropped(path)
        clean, low = (shrink(image, SIZE) for image in (original, render(original, mask, draw(0, path.stem))))
        gains.append(psnr(restore(low), clean) - psnr(low, clean))
        returned.append(psnr(restore(clean), clean))
    chase, camera = (
        [detail_correlation(image, restore(image)) for image in map(read_image, folder.glob("*.jp*g"))]
        for folder in (arguments.chase, arguments.camera)
    )

    lesions: dict[str, list[float]] = {}
    for each in large_lesions(arguments.idrid, restore):
        lesions.setdefault(each.kind.replace("_", " "), []).append(each.share)

    heading("Measure", "Number", "Mean", "Median", "Worst")
    for name, values, digits in (
        ("PSNR gained on degraded CHASE_DB1, dB", gains, 1),
        ("PSNR of clean CHASE_DB1 against its result, dB", returned, 1),
        ("High-pass correlation with the input, CHASE_DB1 at 999 px", chase, 3),
        ("The same on the camera's JPEGs", camera, 3),
        *((f"Contrast kept by IDRiD's large {kind}", shares, 2) for kind, shares in lesions.items()),
    ):
        row(name, len(values), *(f"{summary(values):.{digits}f}" for summary in (np.mean, np.median, np.min)))


if __name__ == "__main__":
    main()
