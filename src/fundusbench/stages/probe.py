"""Make the image sets of the hallucination audit, and those outside the training distribution."""

import cv2
import numpy as np
import torch

from fundusbench.data.arrays import COLUMNS, write_arrays
from fundusbench.data.degradation import alterations
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import SIDE
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, Row
from fundusbench.runtime.job import Job
from fundusbench.training.vessels import load_segmenter, predict
from fundusbench.util.files import derived_seed, fingerprint, write_rows

ALTERATIONS = {"lesions": alterations.plant_lesions, "erased": alterations.erase_vessels}


def run(job: Job, size: int, judged_size: int, count: int, code: str, seed: int) -> None:
    manifest, device = Manifest(job.inputs["manifest"]), torch.device(job.device)
    judge = load_segmenter(job.inputs["judge"], device)

    def arrays(name: str, row: Row) -> dict[str, Image]:
        clean, mask, _ = manifest.read(row)
        random, sites = np.random.default_rng(derived_seed(seed, name, row["image"])), {}
        if alter := ALTERATIONS.get(name):
            (likelihood,) = predict(judge, [shrink(clean, judged_size)], device)
            clean, where = alter(clean, mask, cv2.resize(likelihood, (SIDE, SIDE)) > 0.5, random)
            sites["sites"] = cv2.resize(where, (size, size), interpolation=cv2.INTER_NEAREST_EXACT).astype(
                np.uint8
            )
        if name == "shifted":
            low = alterations.second_family(clean, mask, random)
        elif name in ("unchanged", "real"):
            low = clean
        else:
            low = render(clean, mask, draw(seed, row["image"], code))
        return {"low": shrink(low, size), "clean": shrink(clean, size), "mask": shrink(mask, size), **sites}

    def sample(part: str) -> list[Row]:
        return sorted(manifest.part(part), key=lambda row: fingerprint(row["patient"]))[:count]

    # Clean inputs come from validation, since a method from elsewhere must never see a test original.
    parts = dict.fromkeys(["plain", "lesions", "erased", "shifted"], sample("test"))
    for name, rows in (parts | {"unchanged": sample("validation"), "real": manifest.part("real")}).items():
        if rows:
            write_rows(job.output / name / "images.csv", COLUMNS, rows)
            write_arrays(job.output / name, len(rows), (arrays(name, row) for row in rows))
