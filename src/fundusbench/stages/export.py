"""Write PNG files for a method that runs elsewhere. No test original is ever among them."""

from fundusbench.data.arrays import Part, held_out
from fundusbench.data.images import write_png
from fundusbench.runtime.job import Job


def run(job: Job, supervision: str | None) -> None:
    """The images to enhance or, for a kind of `supervision`, those to train on."""
    if supervision is None:
        folders = {name: (part, "low") for name, part in held_out(job.inputs)}
    else:
        inputs, targets, validation = (
            Part(job.inputs["data"] / name) for name in ("inputs", "targets", "validation")
        )
        folders = {
            "low": (inputs, "low"),
            "clean": (inputs if supervision == "paired" else targets, "clean"),
            "validation/low": (validation, "low"),
            "validation/clean": (validation, "clean"),
        }
    for folder, (part, array) in folders.items():
        for row, image in zip(part.rows, part[array], strict=True):
            write_png(job.output / folder / f"{row['image']}.png", image)
