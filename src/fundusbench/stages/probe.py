"""Make the image sets of the hallucination audit, and those outside the training distribution."""

import cv2
import numpy as np
import torch

from fundusbench.data.arrays import COLUMNS, write_arrays
from fundusbench.data.compressed import write_for_enhancer
from fundusbench.data.degradation import alterations
from fundusbench.data.degradation.faults import second_family
from fundusbench.data.field import SIDE
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, ManifestLine
from fundusbench.runtime.job import Job
from fundusbench.stages.degrade import degraded, sample
from fundusbench.stages.requests import Probe
from fundusbench.training.vessels import load_segmenter, predict
from fundusbench.util.files import derived_seed, write_rows

REAL_PER_QUALITY = 4  # usable and reject photographs, for the gallery
ALTERATIONS = {"lesions": alterations.plant_lesions, "erased": alterations.erase_vessels}


def run(job: Job, request: Probe) -> None:
    size, seed = request.size, request.degradation.seed
    manifest, device = Manifest(job.inputs["manifest"]), torch.device(job.device)
    judge = load_segmenter(job.inputs["judge"], device)

    def arrays(name: str, row: ManifestLine) -> dict[str, Image]:
        clean, mask, _ = manifest.read(row)
        random, sites = np.random.default_rng(derived_seed(seed, name, row["image"])), {}
        if alter := ALTERATIONS.get(name):
            (likelihood,) = predict(judge, [shrink(clean, request.judged_size)], device)
            clean, where = alter(clean, mask, cv2.resize(likelihood, (SIDE, SIDE)) > 0.5, random)
            sites["sites"] = cv2.resize(where, (size, size), interpolation=cv2.INTER_NEAREST_EXACT).astype(
                np.uint8
            )
        if name == "shifted":
            low = second_family(clean, mask, random)
        elif name in ("unchanged", "real"):
            low = clean
        else:
            low = degraded(clean, mask, row["image"], request.degradation)
        return {"low": shrink(low, size), "clean": shrink(clean, size), "mask": shrink(mask, size), **sites}

    tested, validated = (sample(manifest.part(part), request.count) for part in ("test", "validation"))
    # Clean inputs come from validation, since a method from elsewhere must never see a test original.
    parts = dict.fromkeys(["plain", "lesions", "erased", "shifted"], tested)
    poor = manifest.part("poor_test")
    real = [row for each in ("usable", "reject") for row in sample(of_quality(poor, each), REAL_PER_QUALITY)]
    write = write_for_enhancer if request.compressed else write_arrays
    for name, rows in (parts | {"unchanged": validated, "real": real}).items():
        if rows:
            write_rows(job.output / name / "images.csv", COLUMNS, rows)
            write(job.output / name, len(rows), (arrays(name, row) for row in rows))


def of_quality(rows: list[ManifestLine], quality: str) -> list[ManifestLine]:
    return [row for row in rows if row["quality"] == quality]
