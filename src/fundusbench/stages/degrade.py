"""Crop and degrade each photograph at 512 px, and store it at the working size."""

import json
from functools import partial

from fundusbench.data.arrays import COLUMNS, streamed, write_arrays
from fundusbench.data.degradation.cofenet import Draws, draw, render, spot_mask
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, Row, shrink_label
from fundusbench.runtime.job import Job
from fundusbench.util.files import write_rows


def run(job: Job, size: int, code: str, seed: int) -> None:
    manifest = Manifest(job.inputs["manifest"])
    for part in ("inputs", "targets", "validation", "train", "test"):
        if not (rows := manifest.part(part)):
            continue
        folder = job.output / part
        write_rows(folder / "images.csv", COLUMNS, rows)
        draws = {row["image"]: draw(seed, row["image"], code) for row in rows if part != "targets"}
        if draws:
            stored = {image: each.model_dump(mode="json") for image, each in draws.items()}
            (folder / "draws.json").write_text(json.dumps(stored))
        write_arrays(folder, len(rows), streamed(partial(arrays, manifest, draws, size), rows, job.threads))


def arrays(manifest: Manifest, draws: dict[str, Draws], size: int, row: Row) -> dict[str, Image]:
    image, mask, label = manifest.read(row)
    made = {"clean": image}
    if drawn := draws.get(row["image"]):
        made |= {"low": render(image, mask, drawn), "mask": mask}
        if row["part"] == "inputs":
            made["spots"] = spot_mask(drawn)
    made = {name: shrink(array, size) for name, array in made.items()}
    return made if label is None else made | {"label": shrink_label(label, size)}
