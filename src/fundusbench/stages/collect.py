"""Check a folder of outputs that were made elsewhere, and store them like any other method's."""

from collections.abc import Iterator
from pathlib import Path

from fundusbench.data.arrays import Part, parts_in
from fundusbench.data.compressed import read_outputs, write_outputs
from fundusbench.data.images import Image, read_image
from fundusbench.data.listing import folded, stem, walk
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.stages.requests import Collect
from fundusbench.util.files import checksum, replacing


def run(job: Job, request: Collect) -> None:
    folder, made, parts = Path(request.folder), job.inputs.get("made"), parts_in(job.inputs["images"])
    files = match(folder, [f"{name}/{row['image']}" for name, part in parts.items() for row in part.rows])
    wrong: list[str] = []

    def images(name: str, part: Part) -> Iterator[Image]:
        for row, low in zip(part.rows, part["low"], strict=True):
            path = folder / files[folded(f"{name}/{row['image']}")]
            if not made:
                job.watch(path)
            image = read_image(path)
            if image.shape != low.shape:
                wrong.append(f"{path.name} ({image.shape[1]}×{image.shape[0]}, not {len(low)}×{len(low)})")
            yield image if image.shape == low.shape else low  # the job fails once all are named

    for name, part in parts.items():
        write_outputs(job.output, part, images(name, part), job.threads)
    if wrong:
        raise BenchError(f"{folder} has images of the wrong size: {some_of(wrong)}")
    if made:
        record = provenance(made)
        job.notes.update(training_seconds=record.training_seconds, images_per_second=record.images_per_second)
    else:
        refuse_stale(job, request, parts)


def refuse_stale(job: Job, request: Collect, parts: dict[str, Part]) -> None:
    """Outputs belong to the inputs with which they were first seen."""
    for name, part in parts.items():
        outputs, inputs = read_outputs(job.output, name).checksum(), checksum(part.folder / "low.npy")
        seen = job.state.parents[1] / "seen" / request.test_set / name / outputs
        if seen.exists() and seen.read_text() != inputs:
            raise BenchError(
                f"{request.folder}/{name} was made from earlier inputs: export and enhance them again"
            )
        with replacing(seen) as partial:
            partial.write_text(inputs)


def match(folder: Path, wanted: list[str]) -> dict[str, str]:
    """The file of each wanted image. The folder must hold those, once each, and no others."""
    files, extra, names = {}, [], {folded(name): name for name in wanted}
    for file in walk(folder):
        if (name := folded(stem(file))) in names and name not in files:
            files[name] = file
        else:
            extra.append(f"{folder.name}/{file}")
    missing = [f"{folder.name}/{names[name]}.png" for name in names if name not in files]
    problems = [
        f"{what}: {some_of(found)}" for what, found in (("Missing", missing), ("Extra", extra)) if found
    ]
    if problems:
        raise BenchError(f"{folder} must mirror the exported inputs. " + ". ".join(problems))
    return files


def some_of(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
