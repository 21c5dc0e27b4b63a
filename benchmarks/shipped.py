"""What the preset `shipped` does not measure of the shipped weights: another camera, and full size."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import heading, row
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import find_field, read_cropped
from fundusbench.data.images import Image, read_image, shrink
from fundusbench.restore import Restorer
from fundusbench.scoring.fidelity import psnr

SIZE = 256
FINE = 2.0  # σ in camera pixels: detail is what a blur of this width removes


def detail_correlation(before: Image, after: Image) -> float:
    """Within the field, away from its rim, whose edge would outweigh all else."""
    inside = cv2.erode(find_field(before).frame_mask(), np.ones((41, 41), np.uint8)) > 0
    levels = (image.astype(np.float32) for image in (before, after))
    return float(np.corrcoef([(x - cv2.GaussianBlur(x, (0, 0), FINE))[inside].ravel() for x in levels])[0, 1])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.shipped", description=__doc__)
    parser.add_argument("chase", type=Path, help="the folder of CHASE_DB1")
    parser.add_argument("camera", type=Path, help="a folder of JPEGs, as a camera saved them")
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

    heading("Measure", "Photographs", "Mean", "Median", "Worst")
    for name, values, digits in (
        ("PSNR gained on degraded CHASE_DB1, dB", gains, 1),
        ("PSNR of clean CHASE_DB1 against its result, dB", returned, 1),
        ("High-pass correlation with the input, CHASE_DB1 at 999 px", chase, 3),
        ("The same on the camera's JPEGs", camera, 3),
    ):
        row(name, len(values), *(f"{summary(values):.{digits}f}" for summary in (np.mean, np.median, np.min)))


if __name__ == "__main__":
    main()
