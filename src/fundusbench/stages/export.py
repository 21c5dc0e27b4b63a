"""Write PNG files for a method that runs elsewhere. No test original is ever among them."""

from fundusbench.data.arrays import Part, parts_in
from fundusbench.data.images import write_png
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.stages.requests import Export


def run(job: Job, request: Export) -> None:
    images, supervision = job.inputs["images"], request.supervision
    if supervision is None:
        folders = {
            name: (part, "mask" if request.masks else "low") for name, part in parts_in(images).items()
        }
    else:
        job.identities.update(provenance(images).identities)
        inputs, targets, validation = (Part(images / name) for name in ("inputs", "targets", "validation"))
        folders = {
            "low": (inputs, "low"),
            "mask": (inputs, "mask"),
            "clean": (inputs if supervision == "paired" else targets, "clean"),
            "validation/low": (validation, "low"),
            "validation/mask": (validation, "mask"),
            "validation/clean": (validation, "clean"),
        }
    for folder, (part, array) in folders.items():
        for row, image in zip(part.rows, part[array], strict=True):
            write_png(job.output / folder / f"{row['image']}.png", image)
