"""Pairs of views of one eye, laid over each other closely enough for one to teach about the other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from fundusbench.data.arrays import Part, streamed, write_arrays
from fundusbench.data.filters import local_mean
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, ManifestLine
from fundusbench.scoring.registration import Fit, View, register
from fundusbench.util.files import write_rows

from .photographs import SIZE, THREADS

Pair = tuple[ManifestLine, dict[str, Image]]
STIFFNESS = 8  # the σ by which the flow is smoothed, so that it follows the retina and not its noise


def stored_views(folder: Path, manifest: Manifest, rows: Sequence[ManifestLine]) -> Part:
    """Each eye that can be registered, in both orders."""
    eyes = defaultdict(list)
    for row in rows:
        eyes[row["eye"]].append(row)

    def pairs(eye: list[ManifestLine]) -> Iterator[Pair]:
        first, second = (View.of(*manifest.read(row)[:2]) for row in eye[:2])
        if not (fit := register(first, second)).fault:
            yield eye[0], overlaid(first, second, fit)
            yield (
                eye[1],
                overlaid(second, first, Fit(np.linalg.inv(fit.homography).astype(float), fit.inliers)),
            )

    if not (folder / "images.csv").exists():
        twice = [eye for eye in eyes.values() if len(eye) > 1]
        found = [pair for each in streamed(lambda eye: [*pairs(eye)], twice, THREADS) for pair in each]
        write_arrays(folder, len(found), (arrays for _, arrays in found))
        write_rows(folder / "images.csv", ["image", "patient", "quality", "grade"], (row for row, _ in found))
    return Part(folder)


def overlaid(photograph: View, witness: View, fit: Fit) -> dict[str, Image]:
    """`witness` is as the benchmark registers it. An eye is round, so that is a pixel or two out in places.

    A network that learnt from it would widen every vessel. So optical flow refines it into `teacher`.
    """
    image, mask = fit.warped(witness)
    overlap = shrink(mask & photograph.mask, SIZE) == 255

    def vessels(view: Image) -> Image:
        green = shrink(view, SIZE)[..., 1].astype(np.float32)
        band = local_mean(green, overlap, 0.8) - local_mean(green, overlap, 4)
        even = band / np.sqrt(local_mean(band**2, overlap, 12) + 0.05)
        return (128 + 35 * even * overlap).clip(0, 255).astype(np.uint8)

    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = finder.calc(vessels(photograph.image), vessels(image), None)  # type: ignore[call-overload]
    smooth = np.dstack([local_mean(part, overlap, STIFFNESS) for part in cv2.split(flow)])
    shifts = cv2.resize(smooth, mask.shape) * (len(mask) / SIZE)
    down, across = np.indices(mask.shape, np.float32) + shifts.transpose(2, 0, 1)[::-1]
    teacher, known = (
        np.asarray(cv2.remap(each, across, down, cv2.INTER_LINEAR), np.uint8) for each in (image, mask)
    )
    arrays = {"low": photograph.image, "mask": photograph.mask, "witness": image, "witness_mask": mask}
    arrays |= {"teacher": np.ascontiguousarray(teacher[..., 1]), "teacher_mask": known}
    return {name: shrink(array, SIZE) for name, array in arrays.items()}
