"""Crop and degrade each photograph at 512 px, and store it at the working size."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from fundusbench.data.arrays import COLUMNS, streamed, write_arrays
from fundusbench.data.compressed import write_for_enhancer
from fundusbench.data.degradation.cofenet import draw, render, spot_mask
from fundusbench.data.degradation.faults import one_fault
from fundusbench.data.degradation.kinds import CODES, Degradation
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, ManifestLine, shrink_label
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.runtime.recipes import Identity
from fundusbench.stages.requests import Degrade, Selection
from fundusbench.util.files import checksum, derived_seed, fingerprint, write_rows

TRAINING_PARTS = ("inputs", "targets", "validation", "poor_training")


def run(job: Job, request: Degrade) -> None:
    manifest = Manifest(job.inputs["manifest"])
    write = partial(write_for_enhancer, threads=job.threads) if request.compressed else write_arrays
    for name, selection in request.parts.items():
        folder = job.output / name
        rows = sample(manifest.part(selection.part, selection.real or "any"), selection.most)
        if not rows:
            raise BenchError(f"{manifest.source} has no photographs left for the part `{name}`")
        write_rows(folder / "images.csv", COLUMNS, rows)
        if (chosen := selection.degradation) and chosen.code in CODES:
            draws = {row["image"]: draw(chosen.seed, row["image"], chosen.code) for row in rows}
            stored = {image: each.model_dump(mode="json") for image, each in draws.items()}
            (folder / "draws.json").write_text(json.dumps(stored))
        work = partial(arrays, manifest, selection, request.size)
        write(folder, len(rows), streamed(work, rows, job.threads))
        if name in TRAINING_PARTS:
            source = fingerprint(job.code, request.size, selection.model_dump(), photographs_of(rows))
            job.identities[name] = Identity(content=pixels_in(folder), source=source)
        if name == "poor_training":
            labels = [(row["quality"], row["grade"]) for row in rows]
            job.identities["labels"] = Identity(content=fingerprint(labels))
    if "targets" in request.parts:
        job.identities["grades"] = Identity(
            content=grades_of(manifest.part("inputs") + manifest.part("targets"))
        )


def sample(rows: list[ManifestLine], most: int | None) -> list[ManifestLine]:
    return sorted(rows, key=lambda row: fingerprint(row["patient"]))[:most] if most else rows


def photographs_of(rows: list[ManifestLine]) -> list[tuple[str, str]]:
    """An image's name seeds its degradation."""
    return [(row["image"], row["sha256"]) for row in rows]


def pixels_in(folder: Path) -> str:
    return fingerprint({path.name: checksum(path) for path in folder.glob("*.npy")})


def grades_of(rows: list[ManifestLine]) -> str:
    return fingerprint([row["grade"] for row in rows])


def arrays(manifest: Manifest, selection: Selection, size: int, row: ManifestLine) -> dict[str, Image]:
    image, mask, label = manifest.read(row)
    if selection.real:
        return {"low": shrink(image, size), "mask": shrink(mask, size)}
    made, chosen = {"clean": image}, selection.degradation
    if chosen:
        made |= {"low": degraded(image, mask, row["image"], chosen), "mask": mask}
        if selection.part == "inputs":
            made["spots"] = spot_mask(draw(chosen.seed, row["image"], chosen.code))
    elif selection.part != "targets":
        made |= {"low": manifest.read_low(row) if row["low"] else image, "mask": mask}
    made = {name: shrink(array, size) for name, array in made.items()}
    if selection.lesions:
        made["lesions"] = manifest.read_lesions(row, size)
    return made if label is None else made | {"label": shrink_label(label, size)}


def degraded(image: Image, mask: Image, name: str, chosen: Degradation) -> Image:
    if chosen.code in CODES:
        return render(image, mask, draw(chosen.seed, name, chosen.code))
    fault, severity = chosen.code[:-1], int(chosen.code[-1])
    return one_fault(
        image, mask, fault, severity, np.random.default_rng(derived_seed(chosen.seed, fault, name))
    )
